"""Asks a parser about unfinished text, through the masks of a vocabulary of single bytes."""

from lmfe_heal import Matcher, heal
from tests.support.walking import BYTES


def after(parser, written, *, prompt=""):
    """A matcher for which the user wrote `prompt`, and the model then wrote `written`."""
    if prompt:
        matcher = heal(list(prompt.encode()), BYTES, parser, prefill=prompt, mode=0).matcher()
    else:
        matcher = Matcher(parser, BYTES)
    for byte in written.encode():
        matcher.advance(byte)
    return matcher


def next_characters(parser, written, *, prompt=""):
    """The printable ASCII characters that may come next, but for the space."""
    return "".join(
        chr(byte) for byte in after(parser, written, prompt=prompt).allowed_tokens() if 32 < byte < 127
    )
