"""What is known of each value in an output: how sure the model was, and where it came from."""

from __future__ import annotations

import json
import math
import re
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from lmfe_heal.generation.confidence import Transcript
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.recognizer import Recognizer

_LEXEME = re.compile(rb'"(?:[^"\\]+(?=["\\])|\\.)*"|\[\s*\]|\{\s*\}|true|false|null|-?\d[-+.\deE]*|\S')


@dataclass(frozen=True, kw_only=True)
class Field:
    """One value of an output. The probabilities are None without `confidence=True`, and for a default."""

    probability: float | None = None
    """The model's probability for this value, among those that were allowed."""
    removed_probability: float | None = None
    """The probability that the model would have left the constraint while it wrote this value."""
    is_default: bool = False
    """Whether the model left it out, and its type's default filled it."""
    span: tuple[int, int] | None = None
    """For a quote, its first place in the source: `source[start:end]` is the value."""


class Fields(dict[str, Field]):
    """The innermost values, by JSON pointer. An object or an array is worked out from those on demand."""

    def __missing__(self, pointer: str) -> Field:
        inner = [field for other, field in self.items() if other.startswith(f"{pointer}/")]
        if not inner:
            raise KeyError(pointer)
        probabilities = [field.probability for field in inner if field.probability is not None]
        if not probabilities:
            return Field()
        left = math.prod(1 - (field.removed_probability or 0) for field in inner)
        return Field(probability=math.prod(probabilities), removed_probability=1 - left)


def written_fields(
    parser: Recognizer | None, text: str, transcript: Transcript | None, *, is_whole: bool
) -> Fields:
    """Of an output that is not whole, the values that were finished."""
    found = (None, text) if parser is None else parser.answer(text)
    if found is None:
        return Fields()
    recognizer, answer = found
    output, is_json = answer.encode(), isinstance(recognizer, JsonRecognizer)
    offset = text.encode().rfind(output)
    places = _json_values(output, is_whole) if is_json else [("", 0, len(output))] * is_whole
    spans = recognizer.spans(answer) if recognizer and is_whole else {}
    fields = Fields()
    for pointer, start, end in places:
        probability = removed = None
        if transcript is not None:
            probability, removed = transcript.confidence(offset + start, offset + end, is_json=is_json)
        fields[pointer] = Field(probability=probability, removed_probability=removed, span=spans.get(pointer))
    return fields


def defaults_in(value: Any, parser: Recognizer | None, text: str) -> Fields:
    """The fields of a typed value that its text does not have."""
    recognizer, answer = (parser and parser.answer(text)) or (None, "")
    if not isinstance(recognizer, JsonRecognizer) or recognizer.python_type is None:
        return Fields()
    data = json.loads(answer, parse_int=str)  # Python refuses very long integers.
    return Fields(dict.fromkeys(_missing(value, data, ""), Field(is_default=True)))


def _missing(value: Any, data: Any, pointer: str) -> Iterator[str]:
    if getattr(value, "__pydantic_root_model__", False):
        yield from _missing(value.root, data, pointer)
    elif getattr(value, "__custom_root_type__", False):  # The same in pydantic.v1.
        yield from _missing(value.__root__, data, pointer)
    elif isinstance(data, dict) and (declared := _names_by_key(type(value))):
        for key, name in declared.items():
            if key in data or name in data:
                key = key if key in data else name
                yield from _missing(getattr(value, name, None), data[key], _inside(pointer, key))
            else:
                yield _inside(pointer, key)
    elif isinstance(data, dict) and isinstance(value, Mapping):
        # A TypedDict changes the order of keys, and a typed mapping the keys themselves.
        items = [value[key] for key in data] if data.keys() <= value.keys() else value.values()
        for key, item in zip(data, items, strict=False):
            yield from _missing(item, data[key], _inside(pointer, key))
    elif isinstance(data, list) and isinstance(value, list | tuple | deque) and len(value) == len(data):
        for index, item in enumerate(value):
            yield from _missing(item, data[index], _inside(pointer, index))


def _names_by_key(kind: type) -> dict[str, str]:
    from lmfe_heal.generation.partial import _fields  # pydantic is slow to import.

    if (declared := _fields(kind)) is not None:
        return {key: name for key, (name, _) in declared.items()}
    return {field.alias: name for name, field in getattr(kind, "__fields__", {}).items()}  # pydantic.v1


def _json_values(document: bytes, is_whole: bool) -> list[tuple[str, int, int]]:
    """The pointer, the start and the end of each value that holds no other."""
    values: list[tuple[str, int, int]] = []
    path: list[str | int | None] = []  # None stands for a key that is yet to come.
    for match in _LEXEME.finditer(document):
        lexeme = match[0]
        if lexeme in (b"{", b"["):
            path.append(None if lexeme == b"{" else 0)
        elif lexeme in (b"}", b"]"):
            path.pop()
        elif lexeme == b",":
            path[-1] = path[-1] + 1 if isinstance(path[-1], int) else None
        elif lexeme != b":":
            is_number = lexeme[0] in b"-0123456789"
            if not is_whole and (match.end() == len(document) if is_number else len(lexeme) == 1):
                break  # The output was cut off here.
            if path and path[-1] is None:
                path[-1] = json.loads(lexeme, strict=False)
            else:
                values.append(("".join(_inside("", key) for key in path), *match.span()))
    return values


def _inside(pointer: str, key: object) -> str:
    return f"{pointer}/{str(key).replace('~', '~0').replace('/', '~1')}"
