"""The options that shape what the model writes, among the texts that the schema allows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from lmfe_heal.caching import SHARED, shared_cache

_LONG_DIGIT_RUN = 300


@dataclass(eq=False)
class Style:
    declared_order: bool
    undeclared_keys: bool
    require_all_keys: bool
    max_whitespace: int
    is_lenient: bool = False
    digit_run: int = 0
    """Raises the limit on a run of digits."""
    successor: Style | None = None
    """Set on a lenient style once the prefill has been read."""
    required_first: bool = False
    """Changes `declared_order`: the required keys come in their order, and then the others in any."""
    max_array_length: int | None = None
    """An array that the schema does not bound takes no more items than this, once it may close."""

    def __post_init__(self) -> None:
        self.has_free_keys = not (self.declared_order or self.require_all_keys)
        self.is_simple = self.has_free_keys and not self.is_lenient

    def current(self) -> Style:
        """The style for whatever is begun now."""
        return self.successor or self

    def interned(self) -> Style:
        """One object for all equal styles, so that parsers which share a constraint share its frames."""
        options = self.declared_order, self.undeclared_keys, self.require_all_keys, self.max_whitespace
        return _interned(*options, False, 0, None, self.required_first, self.max_array_length)

    def ends_array_at(self, size: int) -> bool:
        return self.max_array_length is not None and size >= self.max_array_length

    def lenient(self) -> Style:
        """For text that the user wrote, which the schema alone judges."""
        return Style(False, True, False, max(1, self.max_whitespace), True, _LONG_DIGIT_RUN)


@shared_cache(64)
def _interned(*fields: Any) -> Style:
    SHARED.charge(100_000)  # For the frames that long-lived constraints will keep.
    return Style(*fields)
