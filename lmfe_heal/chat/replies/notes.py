"""The notes that are taken while a reply is read, and the reply that they add up to."""

from __future__ import annotations

import codecs
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from lmfe_heal.chat.replies.alignment import shared_start
from lmfe_heal.parsers.combinators.reading import Notes
from lmfe_heal.parsers.combinators.transcripts import Note

_WHOLE_ESCAPES = re.compile(r"(?:[^\\]|\\[^x]|\\x..)*")


class Role(Enum):
    """What the text after a note is."""

    MARKUP = auto()
    REASONING = auto()
    TEXT = auto()
    ANSWER = auto()
    CALL = auto()
    """Markup that starts a call."""
    NAME = auto()
    """Markup after a name, which the note holds."""
    ID = auto()
    END_OF_CALL = auto()
    JSON = auto()
    RAW_STRING = auto()
    PYTHON_STRING = auto()


def note(role: Role = Role.MARKUP, adds: str = "") -> Note:
    """`adds` is JSON that the call's arguments grow by here."""
    return Note((role, adds))


@dataclass
class WrittenCall:
    name: str = ""
    id: str | None = None
    arguments: str = ""
    """As JSON, in whatever notation the model wrote them."""
    is_whole: bool = False


@dataclass
class WrittenReply:
    reasoning: str | None = None
    text: str = ""
    answer: str | None = None
    """In place of the text, where that is held to a schema."""
    calls: list[WrittenCall] = field(default_factory=list)


def reply_of(notes: Notes) -> WrittenReply:
    reply, call = WrittenReply(), WrittenCall()
    for index, ((role, adds), text) in enumerate(notes, 1):
        if role is Role.REASONING:
            reply.reasoning = text.strip()
        elif role is Role.TEXT:
            reply.text = text.strip()
        elif role is Role.ANSWER:
            reply.answer = text
        elif role is Role.CALL:
            call = WrittenCall()
        elif role is Role.NAME:
            call.name = adds
            reply.calls.append(call)
        elif role is Role.ID:
            call.id = text if index < len(notes) else None
        elif role is Role.END_OF_CALL:
            call.is_whole = True
        else:
            call.arguments += adds + _as_json(role, text)
    return reply


def _as_json(role: Role, text: str) -> str:
    if role is Role.PYTHON_STRING:
        whole = _WHOLE_ESCAPES.match(text)[0]  # type: ignore[index]
        text = codecs.decode(whole.encode("latin-1", "backslashreplace"), "unicode_escape")
    elif role is not Role.RAW_STRING:
        return text.lstrip() if role is Role.JSON else ""
    return json.dumps(text, ensure_ascii=False)[1:-1]


def agreed(readings: Sequence[WrittenReply]) -> WrittenReply:
    """What all readings of an unfinished text say. So what is once reported is never taken back."""
    calls = []
    for versions in zip(*[reading.calls for reading in readings], strict=False):
        if len({call.name for call in versions}) > 1:
            break
        ids = {call.id for call in versions}
        arguments = _agreed_text([call.arguments for call in versions])
        is_whole = all(call.is_whole for call in versions)
        calls.append(WrittenCall(versions[0].name, ids.pop() if len(ids) == 1 else None, arguments, is_whole))
    reasoning, answer = (
        None if None in texts else _agreed_text(texts)
        for texts in ([each.reasoning for each in readings], [each.answer for each in readings])
    )
    return WrittenReply(reasoning, _agreed_text([reading.text for reading in readings]), answer, calls)


def _agreed_text(texts: Sequence[Any]) -> str:
    least, most = min(texts), max(texts)
    return str(least) if most.startswith(least) else "".join(shared_start([least, most]))
