"""The stage `label`: a pair of labels for each unit of preprocess.

Preprocess writes labels only where a source masks its prompts. Those of other units are their ids, and are made
here, so that adding conversations to a recipe does not tokenize its plain text again.
"""

import numpy as np

from corpus_ops.engine.execute.work import Outcome, Params, Work
from corpus_ops.features.preprocess import IDS, LABELS
from corpus_ops.formats.megatron.index import checked_ends, checked_lengths, read_array, read_header
from corpus_ops.formats.megatron.write import IndexSpool


def label(params: Params, work: Work) -> Outcome:
    if work.inputs[f"{LABELS.file}.idx"]:
        for name in (f"{LABELS.file}.bin", f"{LABELS.file}.idx"):
            work.join(work.inputs[name], name)
        return Outcome()

    (tokens,), (index,) = work.inputs[f"{IDS.file}.bin"], work.inputs[f"{IDS.file}.idx"]
    spool = IndexSpool(work.scratch)
    with work.local(index) as path, path.open("rb") as file:
        header = read_header(file, index.location)
        for lengths in checked_lengths(file, header, index.location):
            spool.add_lengths(lengths)
        file.seek(header.boundaries_at)
        for ends in checked_ends(file, header, index.location):
            spool.add_ends(ends)
    with work.stream(tokens) as file, work.create(f"{LABELS.file}.bin") as out:
        for ids in read_array(file, header.dtype, spool.tokens, tokens.location):
            out.write(ids.astype("<i4").tobytes())
    with work.create(f"{LABELS.file}.idx") as out:
        spool.finish(out, np.dtype("<i4"))
    return Outcome()
