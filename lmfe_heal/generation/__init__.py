"""What all engines share: prompts in, rows followed token by token, results out."""

from lmfe_heal.generation.result import Result
from lmfe_heal.generation.streaming import Update
from lmfe_heal.generation.trace import TraceStep

__all__ = ["Result", "TraceStep", "Update"]
