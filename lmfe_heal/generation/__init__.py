"""What all engines share: prompts in, rows followed token by token, results out."""

from lmfe_heal.generation.result import Result

__all__ = ["Result"]
