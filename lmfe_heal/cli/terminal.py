"""Messages may quote the user's or the model's text, which must not drive the terminal."""

from __future__ import annotations

import sys


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def report(message: str) -> None:
    line = " ".join(part.strip() for part in message.splitlines() if part.strip())
    print(f"lmfe-heal: {printable(line)}", file=sys.stderr)
