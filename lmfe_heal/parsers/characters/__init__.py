"""Parsers that are read character by character.

- `protocol` is `CharacterLevelParser`, and `config` that class's settings.
- `adapter` runs a user's subclass as a recognizer, by way of `position` and `walks`.
- `remainder` and `alphabets` go the other way: they answer its methods from a recognizer.
"""
