"""The work behind `preprocess` and `merge`, which replace Megatron's scripts and need no recipe or store."""
