from decimal import Decimal

from pydantic import BaseModel

from lmfe_heal import JsonSchemaParser, SequenceParser, StringParser, ToolCallParser


class Said(BaseModel):
    said: str
    price: Decimal | None = None


sequence = SequenceParser([StringParser(""), JsonSchemaParser(Said)])
calls = ToolCallParser([{"name": "say", "parameters": {"type": "object", "properties": {}}}], format="hermes")
