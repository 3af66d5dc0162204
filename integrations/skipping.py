"""Skips the tests of an engine that can't run here, without importing them."""

import pytest


class SkippedModule(pytest.Module):
    def __init__(self, *, problem, **arguments):
        super().__init__(**arguments)
        self.problem = problem

    def collect(self):
        pytest.skip(self.problem)
