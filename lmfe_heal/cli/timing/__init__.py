"""Drives this library and its peers in the same way, for `lmfe-heal bench` and the benchmarks in perf/."""
