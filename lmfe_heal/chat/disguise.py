"""Keeps the names of tokens in users' text from a chat template, and so from the tokenizer."""

import re
import secrets
from collections.abc import Collection, Mapping
from typing import Any

_LAST_OPENING = re.compile(r"[<\[][^<\[\s]*(?=\s*\Z)")


class Disguise:
    """Swaps the names of tokens for random words while the template runs."""

    def __init__(self) -> None:
        self._words: dict[str, str] = {}

    def hide(self, value: Any, names: Collection[str]) -> Any:
        """`value` is plain data."""
        if isinstance(value, Mapping):
            return {self.hide(key, names): self.hide(item, names) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.hide(item, names) for item in value]
        if not isinstance(value, str):
            return value
        if found := [name for name in names if name and name in value]:
            value = re.sub("|".join(map(re.escape, found)), self._word_for, value)
        # A name may also start at the end of one text, and end in the next one that the template writes.
        last = _LAST_OPENING.search(value)
        if last and any(name.startswith(last[0]) for name in names):
            return value[: last.start()] + self._word_for(last) + value[last.end() :]
        return value

    def reveal(self, text: str) -> str:
        for name, word in self._words.items():
            text = text.replace(word, name)
        return text

    def _word_for(self, name: re.Match[str]) -> str:
        return self._words.setdefault(name[0], secrets.token_hex(16))
