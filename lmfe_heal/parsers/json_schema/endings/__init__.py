"""How a JSON document is finished in few bytes. Importing this registers the JSON states."""

from lmfe_heal.parsers.json_schema.endings import bounds, places, texts, ways

__all__ = ["bounds", "places", "texts", "ways"]
