"""The `lmfe-heal` command. Results go to stdout, and all else to stderr."""

from lmfe_heal.cli.app import main

__all__ = ["main"]
