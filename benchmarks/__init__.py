"""closefit beside its peers: `make bench`, or `python -m benchmarks [WORD ...]` for some rows."""
