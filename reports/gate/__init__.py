"""The regression gate: two sets of results in, one verdict out."""
