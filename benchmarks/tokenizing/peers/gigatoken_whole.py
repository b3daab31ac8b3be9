"""The method of Megatron-LM's preprocess_data_fast.py, without its imports: the whole file at once."""

import sys

import awkward as ak
import gigatoken
import numpy as np

corpus, tokenizer, output = sys.argv[1:]
documents = gigatoken.Tokenizer(tokenizer).encode_files(gigatoken.JsonlFileSource([corpus], field="text"))
documents = ak.concatenate([documents, np.full((len(documents), 1), 50256, np.uint32)], axis=1)
ak.to_numpy(ak.flatten(documents)).astype(np.uint16).tofile(f"{output}.bin")
ak.to_numpy(ak.num(documents)).astype(np.int32).tofile(f"{output}.lengths")
