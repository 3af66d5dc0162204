"""A function's signature and docstring, or a class's fields, as a tool. The function is never called.

pydantic can validate against a function directly, but calls it in doing so. So a model stands in for it.
"""

import inspect
import re
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.fields import FieldInfo
from typing_extensions import is_typeddict

from lmfe_heal.errors import SchemaError, UsageError
from lmfe_heal.parsers.json_schema.reading.python_types.stand_ins import is_v1_model, with_stand_ins

_SECTION = re.compile(r"^(?:(?:Args|Arguments|Parameters|Returns?|Raises|Yields):\s*$|:\w.*:)", re.MULTILINE)


def name_of(function: Callable[..., Any]) -> str:
    name = getattr(_unwrapped(function), "__name__", None)
    if not isinstance(name, str) or not name.isidentifier():
        raise UsageError(f"a tool needs a name, and {function!r:.80} has none; define it with def")
    return name


def parameters_of(function: Callable[..., Any]) -> type[BaseModel]:
    try:
        signature = inspect.signature(function, eval_str=True)
    except (NameError, AttributeError, TypeError, ValueError) as error:
        raise SchemaError(f"the signature can't be read: {error}") from None
    # What a partial has fixed is not the model's to choose.
    fixed = function.keywords if isinstance(function, partial) else {}
    fields: dict[str, Any] = {}
    for name, parameter in signature.parameters.items():
        if parameter.kind is parameter.POSITIONAL_ONLY:
            raise SchemaError(f"{name!r} is positional-only, but a call names its arguments")
        if name not in fixed and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            kind = Any if parameter.annotation is parameter.empty else with_stand_ins(parameter.annotation)
            default = ... if parameter.default is parameter.empty else parameter.default
            # With a prefix, no parameter can clash with a member of BaseModel.
            prefix = "filled_" if isinstance(default, FieldInfo) else "stated_"
            fields[prefix + name] = (Annotated[kind, Field(alias=name)], default)
    try:
        return create_model(name_of(function), __config__=ConfigDict(extra="forbid"), **fields)
    except PydanticUserError as error:
        raise SchemaError(f"pydantic can't make a schema: {error.message}") from None


def arguments_of(model: Any) -> dict[str, Any]:
    """Defaults are left to the function, but for those written as `Field(...)`, which it can't apply."""
    given = model.model_fields_set
    return {key.partition("_")[2]: value for key, value in model if key in given or key.startswith("filled_")}


def is_record(kind: Any) -> bool:
    is_model = isinstance(kind, type) and issubclass(kind, BaseModel)
    return is_model or is_v1_model(kind) or is_typeddict(kind)


def parameters_in(schema: dict[str, Any]) -> dict[str, Any]:
    """A class's schema as a template shows parameters. That of a class within itself is only a reference."""
    if "$ref" in schema:
        schema = {"$defs": schema["$defs"], **schema["$defs"][schema["$ref"].rpartition("/")[2]]}
    shown = {key: value for key, value in _untitled(schema).items() if key != "description"}
    return shown | {"properties": {key: _untitled(part) for key, part in shown.get("properties", {}).items()}}


def fields_of(record: Any) -> dict[str, Any]:
    """Those that the model wrote, under the names that the class takes."""
    if isinstance(record, BaseModel):
        given = record.model_fields_set
        aliases = {name: field.validation_alias for name, field in type(record).model_fields.items()}
    elif is_v1_model(type(record)):
        given = record.__fields_set__
        aliases = {name: field.alias for name, field in record.__fields__.items()}
    else:
        return dict(record if isinstance(record, dict) else vars(record))
    names = {name: alias for name, alias in aliases.items() if isinstance(alias, str)}
    return {names.get(name, name): value for name, value in record if name in given}


def describe(function: Callable[..., Any], model: type[BaseModel]) -> dict[str, Any]:
    schema = model.model_json_schema()
    text = inspect.getdoc(_unwrapped(function)) or ""
    summary = _SECTION.split(text)[0]
    properties = {}
    for name, member in schema.get("properties", {}).items():
        note = _note_on(name, text[len(summary) :])
        properties[name] = {**({"description": note} if note else {}), **_untitled(member)}
    parameters = {**_untitled(schema), "properties": properties}
    return {"name": name_of(function), "description": summary.strip(), "parameters": parameters}


def _note_on(name: str, sections: str) -> str:
    """What a Google- or Sphinx-style docstring says of a parameter, with the lines indented below it."""
    name = re.escape(name)
    label = rf"(?::param (?:\S+ )?{name}|{name}(?: \(.*?\))?)"
    entry = re.search(rf"^( *){label}:(.*(?:\n\1 +\S.*)*)", sections, re.MULTILINE)
    return " ".join(entry[2].split()) if entry else ""


def _untitled(schema: dict[str, Any]) -> dict[str, Any]:
    """pydantic's titles only repeat the names, and would lengthen the prompt."""
    return {key: value for key, value in schema.items() if key != "title"}


def _unwrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    return function.func if isinstance(function, partial) else function
