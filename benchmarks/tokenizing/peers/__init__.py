"""Scripts that run in the peers' own environments: `python SCRIPT CORPUS TOKENIZER_JSON OUTPUT_PREFIX`."""
