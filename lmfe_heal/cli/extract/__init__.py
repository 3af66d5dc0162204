"""`lmfe-heal extract`: a file of records in, one line of JSON for each out."""

from lmfe_heal.cli.extract.command import extract

__all__ = ["extract"]
