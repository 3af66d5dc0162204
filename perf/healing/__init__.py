"""Benchmarks of the healing modes. docs/healing.md has the method and the results."""
