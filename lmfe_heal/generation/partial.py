"""The value of an unfinished output, in the user's own types."""

import dataclasses
import re
import types
import typing
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, PydanticUserError, RootModel, TypeAdapter
from pydantic.fields import FieldInfo
from pydantic_core import from_json, to_json
from typing_extensions import get_type_hints, is_typeddict

from lmfe_heal.parsers.grammar.recognizer import GrammarRecognizer
from lmfe_heal.parsers.json_schema.decimals import WrittenFloat
from lmfe_heal.parsers.json_schema.reading.python_types.stand_ins import (
    is_v1_model,
    is_v1_type,
    with_stand_ins,
)
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.parser import RegexRecognizer

_STRING = re.compile(r'"(?:[^"\\]|\\.)*("?)')
_STRING_OR_FLOAT = re.compile(rf"{_STRING.pattern}|(-?\d+[.eE][-+.\deE]+)")
_OPEN_ESCAPE = re.compile(r"(?<!\\)((?:\\\\)*)(?:\\u[dD][89abAB]\w\w)?(?:\\(?:u\w{0,3})?)?\Z")
_NO_FIT: Any = object()


class _Growing(str):
    """A string whose closing quote is yet to come."""


def partial_value(parser: Recognizer | None, text: str) -> Any:
    if parser is None:
        return text
    answer, text = parser.answer(text) or (None, "")
    if not isinstance(answer, JsonRecognizer):
        return text if isinstance(answer, RegexRecognizer | GrammarRecognizer) else None
    schema = Any if answer.adapter is None else answer.python_type
    try:
        data = _read(text)
        if answer.has_decimals:
            data = _with_digits(data, (found[2] for found in _STRING_OR_FLOAT.finditer(text) if found[2]))
        value = _typed(schema._type if isinstance(schema, TypeAdapter) else schema, data)
    except (ValueError, RecursionError):  # There is no value yet, or it is nested past pydantic's limit.
        return None
    return None if value is _NO_FIT else value


def _read(text: str) -> Any:
    """A number is held back until it ends, since 18 is no early form of 1815."""
    if all(string[1] for string in _STRING.finditer(text)):
        return from_json(re.sub(r"(?<![\w.+-])[-\d][-+.\deE]*\Z", "", text), allow_partial=True)
    text = _OPEN_ESCAPE.sub(r"\1", text, count=1)
    data = from_json(text, allow_partial="trailing-strings")
    is_in_key = not isinstance(data, str) and data == from_json(text, allow_partial=True)
    return data if is_in_key else _with_growing_end(data)


def _with_digits(data: Any, floats: Iterator[str]) -> Any:
    """`floats` are the texts of its floats, in order."""
    if isinstance(data, dict):
        return {key: _with_digits(item, floats) for key, item in data.items()}
    if isinstance(data, list):
        return [_with_digits(item, floats) for item in data]
    return WrittenFloat(next(floats)) if isinstance(data, float) else data


def _with_growing_end(data: Any) -> Any:
    if isinstance(data, str):
        return _Growing(data)
    last = next(reversed(data)) if isinstance(data, dict) else -1
    data[last] = _with_growing_end(data[last])
    return data


def _typed(annotation: Any, data: Any) -> Any:
    """Follows the type's structure, and runs none of its validators: they expect whole values."""
    annotation = getattr(annotation, "__supertype__", annotation)
    if type(annotation).__name__ == "TypeAliasType":
        return _typed(annotation.__value__, data)
    if is_v1_type(annotation):
        annotation = with_stand_ins(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _typed(arguments[0], data)
    if origin in (typing.Union, types.UnionType):
        values = (_member(member, data) for member in arguments)
        return next((value for value in values if value is not _NO_FIT), _NO_FIT)
    kind = origin or annotation
    if isinstance(kind, type) and issubclass(kind, RootModel):
        root = _typed(kind.model_fields["root"].annotation, data)
        return root if root is _NO_FIT else kind.model_construct(root)
    if is_v1_model(kind) and "__root__" in kind.__fields__:
        root = _typed(kind.__fields__["__root__"].outer_type_, data)
        return root if root is _NO_FIT else kind.construct(__root__=root)
    if isinstance(data, dict):
        return _object(kind, arguments, data)
    if isinstance(data, list):
        return _array(kind, arguments, data)
    if isinstance(data, _Growing):
        return str(data) if kind in (str, Any, object) else _NO_FIT  # Half a date or a choice is nothing.
    if kind is Decimal and isinstance(data, WrittenFloat):
        return Decimal(data.text)
    try:
        return _adapter(annotation).validate_json(to_json(data), strict=True)
    except (ValueError, TypeError, PydanticUserError):
        return _NO_FIT


def _member(annotation: Any, data: Any) -> Any:
    """A union's member fits an object if it knows all its keys, and agrees with its tags."""
    if isinstance(data, dict) and (fields := _fields(annotation)) is not None:
        for key, item in data.items():
            if key not in fields:
                return _NO_FIT
            tag = fields[key][1]
            if get_origin(tag) is Literal and not isinstance(item, _Growing) and _typed(tag, item) is _NO_FIT:
                return _NO_FIT
    return _typed(annotation, data)


def _object(kind: Any, arguments: tuple[Any, ...], data: dict[str, Any]) -> Any:
    fields = _fields(kind)
    if fields is None:
        if kind not in (Any, object) and not (isinstance(kind, type) and issubclass(kind, Mapping)):
            return _NO_FIT
        key_type, value_type = arguments if len(arguments) == 2 else (Any, Any)
        return _fitting({_key(key_type, key): _typed(value_type, item) for key, item in data.items()})
    values = _fitting({fields[key][0]: _typed(fields[key][1], data[key]) for key in data if key in fields})
    if is_typeddict(kind):
        return values
    missing = dict.fromkeys(name for name, _ in fields.values())
    if is_v1_model(kind):
        return kind.construct(set(values), **missing | values)
    instance = kind.model_construct(set(values)) if issubclass(kind, BaseModel) else object.__new__(kind)
    for name, value in (missing | values).items():
        object.__setattr__(instance, name, value)  # The type may be frozen.
    return instance


def _array(kind: Any, arguments: tuple[Any, ...], data: list[Any]) -> Any:
    if kind not in (Any, object) and (
        kind in (str, bytes, dict) or not hasattr(kind, "__len__") or _fields(kind)
    ):
        return _NO_FIT
    is_positional = kind is tuple and arguments and arguments[-1] is not ...
    item_types = arguments if is_positional else [arguments[0] if arguments else Any] * len(data)
    items = [item for item in map(_typed, item_types, data) if item is not _NO_FIT]
    return kind(items) if kind in (tuple, set, frozenset) else items


def _key(annotation: Any, key: str) -> Any:
    try:
        return _adapter(annotation).validate_strings(key)
    except (ValueError, TypeError, PydanticUserError):
        return key


def _fitting(values: dict[Any, Any]) -> dict[Any, Any]:
    return {name: value for name, value in values.items() if value is not _NO_FIT}


def _fields(kind: Any) -> dict[str, tuple[str, Any]] | None:
    """The name and the type for each JSON key, if this is a model, a dataclass or a TypedDict."""
    if not isinstance(kind, type) or get_origin(kind) or issubclass(kind, RootModel):
        return None
    infos: dict[str, FieldInfo] | None = getattr(kind, "__pydantic_fields__", None)
    if infos is not None:
        return {_json_key(name, info): (name, info.annotation) for name, info in infos.items()}
    if is_v1_model(kind):
        return {
            field.alias: (name, field.outer_type_) for name, field in getattr(kind, "__fields__", {}).items()
        }
    if not dataclasses.is_dataclass(kind) and not is_typeddict(kind):
        return None
    try:
        hints = get_type_hints(kind)
    except NameError:  # It names a type that is local to some function.
        hints = dict.fromkeys(kind.__annotations__, Any)
    names = [field.name for field in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else hints
    return {name: (name, hints.get(name, Any)) for name in names}


def _json_key(name: str, info: FieldInfo) -> str:
    aliases = getattr(info.validation_alias, "choices", [info.validation_alias])
    return next((alias for alias in aliases if isinstance(alias, str)), name)


@lru_cache(maxsize=256)
def _adapter(annotation: Any) -> TypeAdapter[Any]:
    return TypeAdapter(annotation)
