"""lm-format-enforcer's path to `JsonSchemaParser`."""

from lmfe_heal.parsers.public.json_schema import JsonSchemaParser

__all__ = ["JsonSchemaParser"]
