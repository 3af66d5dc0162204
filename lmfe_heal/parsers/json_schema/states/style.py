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

    def __post_init__(self) -> None:
        self.is_simple = not (self.declared_order or self.require_all_keys or self.is_lenient)

    def current(self) -> Style:
        """The style for whatever is begun now."""
        return self.successor or self

    def lenient(self) -> Style:
        """For text that the user wrote, which the schema alone judges."""
        return Style(False, True, False, max(1, self.max_whitespace), True, _LONG_DIGIT_RUN)
