"""Benchmarks beside the peers. `python -m perf --help` lists them."""
