"""tokenizers alone. Prints the CPU-seconds of starting, loading and encoding, but not of reading."""

import sys
import time

import tokenizers

tokenizers.set_max_threads(1)
tokenizer = tokenizers.Tokenizer.from_file(sys.argv[2]).compile()
start_up = time.process_time()

from corpus import read_batches  # noqa: E402 (reading is not counted)

batches = list(read_batches(sys.argv[1]))
start = time.process_time()
tokens = sum(
    len(found) for texts in batches for found in tokenizer.encode_batch(texts, add_special_tokens=False)
)
print(start_up + time.process_time() - start, tokens)
