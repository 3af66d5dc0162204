"""The options that shape what the model writes, among the texts that the schema allows."""

from __future__ import annotations

from dataclasses import dataclass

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
        self.is_simple = not (self.declared_order or self.require_all_keys or self.is_lenient)

    def current(self) -> Style:
        """The style for whatever is begun now."""
        return self.successor or self

    def ends_array_at(self, size: int) -> bool:
        return self.max_array_length is not None and size >= self.max_array_length

    def lenient(self) -> Style:
        """For text that the user wrote, which the schema alone judges."""
        return Style(False, True, False, max(1, self.max_whitespace), True, _LONG_DIGIT_RUN)
