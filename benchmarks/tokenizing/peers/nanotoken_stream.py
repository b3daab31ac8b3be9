"""nanotoken fed a megabyte at a time, as it would be in the place of our WordPiece. No sentences."""

import sys
from pathlib import Path

import nanotoken
import numpy as np
from corpus import read_batches

tokenizer = nanotoken.Tokenizer(sys.argv[2])
with Path(f"{sys.argv[3]}.bin").open("wb") as out, Path(f"{sys.argv[3]}.lengths").open("wb") as lengths:
    for texts in read_batches(sys.argv[1]):
        documents = tokenizer.encode_batch(texts, add_special_tokens=False, parallel=False)
        out.write(documents.ids.astype(np.uint16))
        lengths.write(documents.lengths.astype(np.int32))
