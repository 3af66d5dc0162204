"""lm-format-enforcer's path to `JsonSchemaParser`."""

from lmfe_heal.drop_in.json_schema import JsonSchemaParser

__all__ = ["JsonSchemaParser"]
