"""Benchmarks of the healing modes. docs/performance.md#healing has the method and the results."""
