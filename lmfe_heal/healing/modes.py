"""The names of the healing modes."""

import re

from lmfe_heal.errors import UsageError

AUTO = "cover"
"""What `auto` stands for: the mode that measures best with no extra forward pass."""

_NAMES = re.compile(r"cover|exact|0|1|d1|d|r(0|[1-9][0-9]{0,8})")


def parse_mode(mode: str | int) -> str:
    """The mode's own name, with `auto` resolved."""
    name = AUTO if mode == "auto" else str(mode)
    if not _NAMES.fullmatch(name):
        raise UsageError(
            f"unknown healing mode {mode!r}: use auto, cover, exact, 0, 1, d1, d or rN (such as r3)"
        )
    return name
