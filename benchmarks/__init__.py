"""Benchmarks against the best peers. `python -m benchmarks --help` says how to run them."""
