"""What a state expects, in words for an error message."""

from __future__ import annotations

from typing import NoReturn

from lmfe_heal.errors import PrefillError
from lmfe_heal.parsers.engine.state import State


def reject_prefill(state: State, prefill: bytes, read: int = 0) -> NoReturn:
    """Raises the error for a prefill that `state`, which has read so many bytes of it, rejects."""
    while read < len(prefill) and (following := state.feed(prefill[read : read + 1])):
        state, read = following, read + 1
    offset = len(prefill[:read].decode(errors="ignore"))
    raise PrefillError(prefill.decode(errors="replace"), offset=offset, expected=expected_at(state))


def expected_at(state: State) -> str:
    """What may come next, in words for an error message."""
    allowed = [byte for byte in range(256) if state.feed(bytes((byte,)))]
    runs: list[list[int]] = []
    for byte in allowed:
        if 0x20 < byte < 0x7F:
            if runs and runs[-1][-1] == byte - 1:
                runs[-1].append(byte)
            else:
                runs.append([byte])
    names = []
    for run in runs:
        shown = [repr(chr(byte)) for byte in run]
        names += [f"{shown[0]} to {shown[-1]}"] if len(run) > 2 else shown
    others = {
        "whitespace": any(byte in b" \t\r\n" for byte in allowed),
        "a control character": any(byte < 0x20 and byte not in b"\t\r\n" for byte in allowed),
        "the rest of a UTF-8 character": any(0x80 <= byte < 0xC0 for byte in allowed),
        "a non-ASCII character": any(byte >= 0xC0 for byte in allowed),
        "the end of the output": state.can_end(),
    }
    names += [f"the special token {name}" for name in sorted(state.special_names())]
    names += [name for name, present in others.items() if present]
    if not (names or allowed):
        return "anything: the parser allows no character here, and can't end"
    return " or ".join(filter(None, (", ".join(names[:-1]), *names[-1:]))) or "a byte that can't be shown"
