"""Messages may quote the user's or the model's text, which must not drive the terminal."""

import io
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lmfe_heal.errors import SchemaWarning

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def prepare_stdout() -> None:
    """A file or a pipe gets UTF-8 in any locale, and a terminal gets escapes for what it can't show."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")


def print_output(text: str) -> None:
    """Exact in a file or a pipe. On a terminal, control characters but for line ends and tabs are escaped."""
    print(_CONTROL.sub(lambda found: printable(found[0]), text) if sys.stdout.isatty() else text, flush=True)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def with_flags(message: object) -> str:
    """The library's advice, as it is followed on the command line."""
    return str(message).replace('dialect="openapi"', "--dialect openapi")


def report(message: str) -> None:
    line = " ".join(part.strip() for part in message.splitlines() if part.strip())
    print(f"lmfe-heal: {printable(line)}", file=sys.stderr)


@contextmanager
def schema_warnings(show: Callable[[SchemaWarning], None]) -> Iterator[None]:
    """Shows each once, and without the line of our own source that Python would quote."""
    shown, show_other = set(), warnings.showwarning

    def show_any(message: Warning | str, *place: Any, **more: Any) -> None:
        if not isinstance(message, SchemaWarning):
            show_other(message, *place, **more)
        elif str(message) not in shown:
            shown.add(str(message))
            show(message)

    with warnings.catch_warnings():
        warnings.simplefilter("always", SchemaWarning)
        warnings.showwarning = show_any
        yield
