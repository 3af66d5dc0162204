"""lm-format-enforcer's interface, on our parsers and masks.

- `protocol` is its `CharacterLevelParser`, and `config` that class's settings.
- `adapter` runs a user's subclass as one of our parsers, by way of `position` and `walks`.
- `built_in` and `midway` go the other way: they give its methods to our `parsers` and `json_schema`.
- `enforcer` is its `TokenEnforcer`, which each engine's own `drop_in` module hands on.

The core knows only `parsers.protocol.as_parser`.
"""
