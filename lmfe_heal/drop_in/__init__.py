"""lm-format-enforcer's interface, on our parsers and masks.

`protocol` is its `CharacterLevelParser`. `adapter` runs a user's subclass as one of our parsers; `built_in`
and `midway` go the other way, and give our `parsers` its methods. `enforcer` is its `TokenEnforcer`, which
each engine's own `drop_in` module hands on.
The core knows only `parsers.protocol.as_parser`.
"""
