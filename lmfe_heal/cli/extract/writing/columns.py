"""Results as a table. The columns come from the schema, so they are known before the first row."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from lmfe_heal.cli.extract.numbers import to_json, to_text
from lmfe_heal.cli.extract.writing.rows import Line
from lmfe_heal.cli.extract.writing.shapes import Shape, shape_of
from lmfe_heal.parsers.json_schema.reading.faults import escape
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.recognizer import Recognizer

_OTHER = "other"
"""The column for whatever has none of its own, as JSON."""
_EVIDENCE: dict[str, Shape] = {
    "probability": "float",
    "removed_probability": "float",
    "is_default": "boolean",
}


class Column(NamedTuple):
    name: str
    path: tuple[str, ...]
    """The keys that lead to it in a result."""
    shape: Shape


def columns_for(parser: Recognizer, kept: Sequence[str], *, confidence: bool) -> list[Column]:
    values = list(_flattened(_shape(parser), ("value",)))
    if len({column.name for column in values}) < len(values):  # A key has a dot in it.
        values = [Column("value", ("value",), "text")]
    # A kept field is a number for as long as its values are.
    start: Shape = {"record": "integer", "line": "integer", "finish_reason": "text"}
    columns = [*_flattened(start), *_flattened(dict.fromkeys(kept, "integer"), ("input",)), *values]
    if confidence:
        columns += _flattened({"lowest_probability": "float"})
    for _, (_, *keys), shape in values:
        evidence = dict(_EVIDENCE if confidence and not isinstance(shape, list) else {})
        if shape == "quote":
            evidence["span"] = ["integer"]
        pointer = "".join(f"/{escape(key)}" for key in keys)
        for name, kind in evidence.items():
            columns.append(Column(".".join(["fields", *keys, name]), ("fields", pointer, name), kind))
    return [*columns, *_flattened(dict.fromkeys(["reasoning", "error", "text", _OTHER, "key"], "text"))]


def cells_of(columns: Sequence[Column], result: Line) -> list[Any]:
    rest = deepcopy(result)
    cells = {column.name: _take(rest, column.path, column.shape) for column in columns}
    return list((cells | {_OTHER: to_json(rest) if rest else None}).values())


def _shape(parser: Recognizer) -> Shape:
    answer = parser.answer_recognizer
    if parser.tools or not isinstance(answer, JsonRecognizer):
        return "text"
    if answer.adapter is None:
        return shape_of(answer.document, has_floats=False)
    try:
        return shape_of(answer.adapter.json_schema(mode="serialization"), has_floats=True)
    except Exception:  # The user's own serialiser may give a type that has no schema.
        return "text"


def _flattened(shape: Shape, path: tuple[str, ...] = ()) -> Iterator[Column]:
    if isinstance(shape, dict):
        for key, member in shape.items():
            yield from _flattened(member, (*path, key))
    else:
        yield Column(".".join(path), path, shape)


def _take(holder: dict[str, Any], path: Sequence[str], shape: Shape) -> Any:
    """A cell. What it shows is taken out of `holder`, with any object that is then empty."""
    key, *below = path
    value = holder.get(key)
    if below:
        cell = _take(value, below, shape) if isinstance(value, dict) else None
        is_shown = value in (None, {})
    else:
        cell, is_shown = _cell(shape, value), _fits(shape, value)
    if is_shown:
        holder.pop(key, None)
    return cell


def _cell(shape: Shape, value: Any) -> Any:
    if isinstance(shape, list):
        return [_cell(shape[0], item) for item in value] if isinstance(value, list | tuple) else None
    if isinstance(shape, dict):
        return (
            {key: _cell(each, value.get(key)) for key, each in shape.items()}
            if isinstance(value, dict)
            else None
        )
    if value is None or (isinstance(value, int | float) and shape not in ("text", "quote")):
        return value
    return to_text(value).encode(errors="backslashreplace").decode()


def _fits(shape: Shape, value: Any) -> bool:
    if value is None or isinstance(shape, str):
        return True
    if isinstance(shape, list):
        return isinstance(value, list | tuple) and all(_fits(shape[0], item) for item in value)
    return isinstance(value, dict) and all(key in shape and _fits(shape[key], value[key]) for key in value)
