"""Learns from probes how arguments are written, where they are not one JSON object."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any

from lmfe_heal.chat.replies.alignment import UnlearnableError, around, common_end, common_start
from lmfe_heal.chat.replies.formats import KEY, Listing, Notation, Wrapping
from lmfe_heal.chat.replies.probes import KEYS, Arguments
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, FALSE, NULL, NUMBER, OBJECT, STRING, TRUE

_WORD, _AWKWARD = "qzword", 'qz<&\n"word'
_ATOMS: dict[int, Any] = {TRUE | FALSE: True, NULL: None}
_INNER_KEYS = "qzc", "qzd"
_OBJECT, _ARRAY = dict(zip(_INNER_KEYS, (71, 72), strict=True)), [71, 72]
_OTHERS = NULL | TRUE | FALSE | NUMBER | ARRAY | OBJECT

_PYTHON_KEYS = [Wrapping(f"'{KEY}': ", "", _OTHERS), Wrapping(f"'{KEY}': ", "", STRING, "python")]
_PYTHON_OBJECTS = Listing(tuple(_PYTHON_KEYS), ", ", "{", "}")
_PYTHON_ARRAYS = Listing(tuple(wrapping._replace(before="") for wrapping in _PYTHON_KEYS), ", ", "[", "]")


def learn_notation(written: Callable[[Arguments], str]) -> tuple[str, Notation]:
    """`written` gives a turn with one call. Also gives the text of the member {KEYS[0]: 71}."""
    empty, one = written({}), written({KEYS[0]: 71})
    # A member is what a call has more than one without any.
    end = common_end(empty, one)
    start = common_start(empty.removesuffix(end), one)
    member = one[len(start) : len(one) - len(end)].strip()
    outside = around(one, member)

    def member_of(value: Any) -> str:
        text = written({KEYS[0]: value})
        fits = text.startswith(outside[0]) and text.endswith(outside[1])
        return text[len(outside[0]) : len(text) - len(outside[1])].replace(KEYS[0], KEY) if fits else ""

    before, after = around(member.replace(KEYS[0], KEY), "71")
    plain = Wrapping(before, after)
    second = member.replace(KEYS[0], KEYS[1]).replace("71", "72")
    separator = around(written({KEYS[0]: 71, KEYS[1]: 72}), member, second)[1]
    kinds = {(before, after): _OTHERS}
    texts: dict[int, str] = {}
    for kind, value in (_ATOMS | {OBJECT: _OBJECT, ARRAY: _ARRAY}).items():
        wrapping, texts[kind] = _wrapping_of(member_of(value), value, plain)
        kinds[before, after] &= ~kind
        kinds[wrapping] = kinds.get(wrapping, 0) | kind
    strings = _string_wrappings(member_of(_WORD), member_of(_AWKWARD))
    wrappings = (*[Wrapping(*pair, kind) for pair, kind in kinds.items()], *strings)
    if not all(wrapping.before.startswith(before.partition(KEY)[0] + KEY) for wrapping in wrappings):
        raise UnlearnableError("an argument's name does not come first in it")
    arguments = Listing(wrappings, separator)

    def value_of(value: Any) -> str:
        return _wrapping_of(member_of(value), value, plain)[1]

    objects = _objects(texts[OBJECT], arguments, plain)
    arrays = _arrays(value_of([_WORD, _WORD]), texts[ARRAY])
    is_own = any(each not in (None, _PYTHON_OBJECTS, _PYTHON_ARRAYS) for each in (objects, arrays))
    is_python = texts[TRUE | FALSE] == "True" or texts[NULL] == "None" or arrays is _PYTHON_ARRAYS
    return member, Notation(arguments, objects, arrays, is_python, takes_json=not is_own)


def _wrapping_of(member: str, value: Any, plain: Wrapping) -> tuple[tuple[str, str], str]:
    """What stands around a value, which may name its type, and the value's own text."""
    for text in (json.dumps(value), json.dumps(value, separators=(",", ":")), repr(value)):
        before, found, after = member.rpartition(text)
        if found and after == plain.after:
            return (before, after), text
    return (plain.before, plain.after), member.removeprefix(plain.before).removesuffix(plain.after)


def _string_wrappings(simple: str, awkward: str) -> list[Wrapping]:
    if json.dumps(_AWKWARD) in awkward:
        before, after = around(awkward, json.dumps(_AWKWARD))
        return [Wrapping(before, after, STRING)]
    if repr(_AWKWARD) in awkward:
        before, after = around(awkward, repr(_AWKWARD))
        return [Wrapping(before, after, STRING, "python")]
    if _AWKWARD not in awkward:
        raise UnlearnableError("a string is escaped in a way that is neither JSON's nor Python's")
    # Such a string may get a wrapping of its own, as XML's CDATA is.
    pairs = dict.fromkeys([tuple(around(awkward, _AWKWARD)), tuple(around(simple, _WORD))])
    return [Wrapping(before, after, STRING, "raw") for before, after in pairs]


def _objects(text: str, arguments: Listing, plain: Wrapping) -> Listing | None:
    if text == repr(_OBJECT):
        return _PYTHON_OBJECTS
    if text.startswith(f'{{"{_INNER_KEYS[0]}"'):
        return None
    members = [f"{plain.before}{value}{plain.after}".replace(KEY, key) for key, value in _OBJECT.items()]
    opening, separator, closing = around(text, *members)
    return Listing(arguments.wrappings, separator, opening, closing)


def _arrays(of_words: str, of_numbers: str) -> Listing | None:
    if of_words == repr([_WORD, _WORD]):
        return _PYTHON_ARRAYS
    if of_words.startswith(f'["{_WORD}"'):
        return None
    start, between, end = around(of_numbers, "71", "72")
    # An item has a wrapping if its array has no brackets, as in XML.
    is_wrapped = between == end + start
    opening, separator, closing = ("", "", "") if is_wrapped else (start, between, end)
    before, _, after = around(of_words.removeprefix(opening).removesuffix(closing), _WORD, _WORD)
    others = Wrapping(start, end, _OTHERS) if is_wrapped else Wrapping("", "", _OTHERS)
    return Listing((others, Wrapping(before, after, STRING, "raw")), separator, opening, closing)
