"""datatrove's own pipeline, as one task."""

import sys
from pathlib import Path

from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import MegatronDocumentTokenizer

corpus, tokenizer, output = map(Path, sys.argv[1:])
steps = [
    JsonlReader(str(corpus.parent), glob_pattern=corpus.name, recursive=False),
    MegatronDocumentTokenizer(str(output.parent), tokenizer_name_or_path=str(tokenizer)),
]
LocalPipelineExecutor(steps, tasks=1, logging_dir=str(output.parent / "logs"), skip_completed=False).run()
for suffix in (".bin", ".idx"):
    (output.parent / f"00000_tokens{suffix}").replace(f"{output}{suffix}")
