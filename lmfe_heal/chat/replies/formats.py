"""A format of replies as plain data, and the formats that have names.

Its strings are markup, in which special tokens stand as their names. Four characters are placeholders.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any, Literal, NamedTuple

from lmfe_heal.errors import LimitError, UsageError
from lmfe_heal.parsers.json_schema.logic.values import ALL_KINDS

MAX_FORMAT_LENGTH = 8000

NAME, ID, INDEX, KEY = "\ue000", "\ue001", "\ue002", "\ue003"
"""The tool's name, the call's id, its number in the reply, and an argument's name."""


class Wrapping(NamedTuple):
    """What stands around a value of some kinds."""

    before: str
    after: str
    kinds: int = ALL_KINDS
    spelling: Literal["json", "raw", "python"] = "json"
    """How a string is written between the two."""


class Listing(NamedTuple):
    """The members of an object or an array, in a notation that is not JSON."""

    wrappings: tuple[Wrapping, ...]
    separator: str = ""
    opening: str = ""
    closing: str = ""

    @property
    def repeats_key(self) -> bool:
        return any(KEY in wrapping.after for wrapping in self.wrappings)


class Notation(NamedTuple):
    arguments: Listing
    objects: Listing | None = None
    arrays: Listing | None = None
    """Where these two are None, such a value is JSON."""
    is_python: bool = False
    """Whether the template writes `True`, `False` or `None`. JSON's words are allowed in any case."""
    takes_json: bool = True
    """Whether an object or an array may be JSON although there is a listing for it."""


class Calls(NamedTuple):
    """One way to write calls. A tuple holds alternatives."""

    first: tuple[str, ...]
    """Up to the name of the first call."""
    middle: str
    """From a name to its arguments."""
    closing: tuple[str, ...]
    """After the arguments of each call."""
    next: tuple[str, ...] = ()
    """From there to the next name, if a reply may hold several calls."""
    ending: str = ""
    spare: str = ""
    """What ends the turn after that. The model's end token may cut it short."""
    notation: Notation | None = None
    """None where the arguments are one JSON object."""
    has_short_ids: bool = False
    """Whether an id must be nine letters and digits."""
    is_parallel: bool = True
    """Whether several calls are allowed unless the user says."""


class ReplyFormat(NamedTuple):
    calls: tuple[Calls, ...] = ()
    reasoning: tuple[str, str] | None = None
    """What opens it and what closes it."""
    text_opening: str = ""
    text_ending: str = ""
    before_calls: str | None = ""
    """What stands between text and calls, or None if a reply holds only one of the two."""
    is_spaced: bool = True
    """Whether whitespace may stand before calls that start a reply."""
    reasons_in_a_turn: bool = False
    """Whether reasoning is a turn of its own, so that what closes it is how any prompt ends."""

    def within_a_turn(self, end_tokens: Collection[str]) -> ReplyFormat:
        """Without the parts that a model could only write by going on past one of its end tokens."""

        def fits(*markup: str) -> bool:
            return not any(name in text for name in end_tokens for text in markup)

        return self._replace(
            calls=tuple(calls if fits(*calls.next) else calls._replace(next=()) for calls in self.calls),
            reasoning=self.reasoning if fits(*self.reasoning or ()) else None,
            before_calls=self.before_calls if fits(self.before_calls or "") else None,
        )


_HERMES = ReplyFormat(
    (
        Calls(
            first=('<tool_call>\n{ "name": "',),
            middle='", "arguments": ',
            closing=(" }\n</tool_call>",),
            next=('\n<tool_call>\n{ "name": "',),
        ),
    ),
    is_spaced=False,
)
_LLAMA_CALLS = ('{ "name": "', '{ "type": "function", "name": "')
_LLAMA = ReplyFormat(
    (
        Calls(
            first=tuple(tag + call for tag in ("<|python_tag|> ", "") for call in _LLAMA_CALLS),
            middle='", "parameters": ',
            closing=(" }",),
            next=tuple(f"; {call}" for call in _LLAMA_CALLS),
            is_parallel=False,  # Its chat templates refuse a turn with several calls.
        ),
    )
)
_MISTRAL = ReplyFormat(
    (
        Calls(
            first=('[TOOL_CALLS] [ { "name": "',),
            middle='", "arguments": ',
            closing=(" }", f', "id": "{ID}" }}'),
            next=(', { "name": "',),
            ending=" ]",
            has_short_ids=True,
        ),
    ),
    is_spaced=False,
)
FORMATS = {"hermes": _HERMES, "qwen": _HERMES, "llama3": _LLAMA, "mistral": _MISTRAL}


def checked_format(data: Any) -> ReplyFormat:
    """From plain data, which may be a stranger's."""
    from pydantic import TypeAdapter, ValidationError  # Slow to import.

    if len(repr(data)) > MAX_FORMAT_LENGTH:
        raise LimitError("a reply's format is too long", limit="MAX_FORMAT_LENGTH", value=MAX_FORMAT_LENGTH)
    try:
        style = TypeAdapter(ReplyFormat).validate_python(data)
    except ValidationError as error:
        raise UsageError(f"this is no format of replies: {error.errors()[0]['msg']}") from None
    listings = [each for calls in style.calls if calls.notation for each in calls.notation[:3] if each]
    if not all([*(calls.first and calls.closing for calls in style.calls), *(each[0] for each in listings)]):
        raise UsageError("this format of replies has an empty list of alternatives")
    if any(marker.strip()[:1] in ("", NAME, ID, INDEX, KEY) for marker in style.reasoning or ()):
        raise UsageError("this format of replies has an empty marker of reasoning")
    return style


def example_call(style: ReplyFormat) -> str:
    """To show to a model. `...` stands for a name in JSON, and `{...}` for the arguments."""
    calls = style.calls[0]
    arguments = "{...}"
    if calls.notation:
        wrapping = calls.notation.arguments.wrappings[-1]
        arguments = f"{wrapping.before}VALUE{wrapping.after}"
    text = f"{calls.first[0]}{NAME}{calls.middle}{arguments}{calls.closing[0]}{calls.ending}"
    words = {NAME: "NAME", KEY: "ARGUMENT", ID: "a1B2c3D4e", INDEX: "0"}
    text = text.replace(f'"{NAME}"', "...").translate(str.maketrans(words))
    return re.sub(r"(?<=[>{\[\]]) (?=[{\[\"])| (?=[}\]])", "", text)
