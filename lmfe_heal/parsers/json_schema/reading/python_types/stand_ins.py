"""Stand-ins for the types that pydantic refuses: `pydantic.v1` models, and `typing.TypedDict` before 3.12.

Each becomes a `typing_extensions.TypedDict` of the same fields, whose value is then made into the real type.
"""

import dataclasses
import sys
import types
import typing
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal, get_args, get_origin

import pydantic
from pydantic import AfterValidator, Field, WrapValidator
from typing_extensions import NotRequired, Required, TypedDict, get_type_hints, is_typeddict

from lmfe_heal.parsers.json_schema.reading.python_types.quote import Quote

_BOUNDS = ("gt", "ge", "lt", "le", "multiple_of", "max_digits", "decimal_places", "min_length", "max_length")
_UNIONS = (typing.Union, types.UnionType)


def is_v1_model(kind: Any) -> bool:
    v1 = sys.modules.get("pydantic.v1")  # No such model exists before that is imported.
    return v1 is not None and _is_class(kind) and issubclass(kind, v1.BaseModel)


def is_v1_type(kind: Any) -> bool:
    """Such as `constr(...)` or `HttpUrl`."""
    if "pydantic.v1" not in sys.modules or not _is_class(kind) or is_v1_model(kind):
        return False
    return kind.__module__.startswith("pydantic.v1.") or _is_v1_constrained(kind)


def with_stand_ins(annotation: Any) -> Any:
    """The very same object, if pydantic takes it as it is."""
    return _StandIns().of(annotation) if _needs_one(annotation, set()) else annotation


def _is_class(kind: Any) -> bool:
    return isinstance(kind, type) and get_origin(kind) is None


def _is_record(kind: Any) -> bool:
    is_plain_dataclass = dataclasses.is_dataclass(kind) and not hasattr(kind, "__pydantic_fields__")
    return _is_class(kind) and (is_plain_dataclass or is_typeddict(kind))


def _needs_one(annotation: Any, seen: set[type]) -> bool:
    if is_v1_model(annotation) or is_v1_type(annotation):
        return True
    if sys.version_info < (3, 12) and typing.is_typeddict(annotation):
        return True
    inner = [*get_args(annotation), *filter(_is_record, [get_origin(annotation)])]
    if _is_record(annotation) and annotation not in seen:
        seen.add(annotation)
        try:
            inner = [*_hints(annotation).values()]
        except NameError:  # pydantic looks for names in more places.
            return False
    return any(_needs_one(part, seen) for part in inner)


def _holds_quote(annotation: Any) -> bool:
    return annotation is get_args(Quote)[1] or any(map(_holds_quote, get_args(annotation)))


def _hints(kind: type) -> dict[str, Any]:
    return get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)


class _StandIns:
    def __init__(self) -> None:
        self._made: dict[type, Any] = {}

    def of(self, annotation: Any) -> Any:
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            return Annotated[(self.of(arguments[0]), *arguments[1:])]
        if origin is not None and origin is not Literal and arguments:
            generic = typing.Union if origin in _UNIONS else self.of(origin)
            parts = tuple(map(self.of, arguments))
            return generic[parts if len(parts) > 1 else parts[0]]
        if not _is_class(annotation):
            return annotation
        if annotation in self._made:
            return self._made[annotation]
        if is_v1_model(annotation):
            return self._v1_model(annotation)
        if is_v1_type(annotation):
            return self._v1_type(annotation)
        return (
            self._record(annotation)
            if _is_record(annotation) and _needs_one(annotation, set())
            else annotation
        )

    def _empty(self, kind: type, *validators: Any) -> Any:
        """It is known before its fields are, as they may refer to it."""
        variables = getattr(kind, "__parameters__", ())
        bases = (TypedDict, typing.Generic[variables]) if variables else (TypedDict,)  # type: ignore[index]
        stand_in: Any = types.new_class(kind.__name__, bases)
        stand_in.__doc__, stand_in.__module__ = kind.__doc__, kind.__module__
        if hasattr(kind, "__pydantic_config__"):
            stand_in.__pydantic_config__ = kind.__pydantic_config__
        self._made[kind] = Annotated[(stand_in, *validators)] if validators else stand_in
        return stand_in

    def _fill(self, stand_in: Any, fields: dict[str, Any], required: Callable[[str], bool]) -> None:
        for name, hint in fields.items():
            is_marked = get_origin(hint) in (Required, NotRequired)
            marker: Any = Required if required(name) else NotRequired
            stand_in.__annotations__[name] = hint if is_marked else marker[hint]
        stand_in.__required_keys__ = frozenset(filter(required, fields))

    def _record(self, kind: Any) -> Any:
        hints = _hints(kind)
        if is_typeddict(kind):
            stand_in, required = self._empty(kind), kind.__required_keys__
        else:
            stand_in = self._empty(kind, AfterValidator(lambda values: kind(**values)))
            fields = [field for field in dataclasses.fields(kind) if field.init]
            hints = {field.name: hints[field.name] for field in fields}
            required = {f.name for f in fields if f.default is f.default_factory is dataclasses.MISSING}
        self._fill(stand_in, {name: self.of(hint) for name, hint in hints.items()}, required.__contains__)
        return self._made[kind]

    def _v1_model(self, model: Any) -> Any:
        validator = WrapValidator(partial(_parsed, model))
        if "__root__" in model.__fields__:
            self._made[model] = Annotated[self._v1_field(model.__fields__["__root__"]), validator]
            return self._made[model]
        stand_in, config = self._empty(model, validator), model.__config__
        stand_in.__pydantic_config__ = {
            "extra": config.extra.value,
            "str_min_length": config.min_anystr_length or None,
            "str_max_length": config.max_anystr_length,
            "str_strip_whitespace": config.anystr_strip_whitespace,
        }
        fields = {field.alias: field for field in model.__fields__.values()}
        hints = {key: self._v1_field(field) for key, field in fields.items()}
        declared = {}
        with suppress(NameError):
            declared = _hints(model)
        for key, field in fields.items():
            if _holds_quote(declared.get(field.name)) and not _holds_quote(hints[key]):
                raise TypeError(
                    f"pydantic.v1 drops the Quote in {field.name!r} for its limits; use pydantic 2"
                )
        self._fill(stand_in, hints, lambda key: fields[key].required is True)
        return self._made[model]

    def _v1_field(self, field: Any) -> Any:
        info = field.field_info
        hint = Literal[field.default] if info.const else self.of(field.outer_type_)
        hint = typing.Optional[hint] if field.allow_none else hint  # noqa: UP045
        return Annotated[hint, Field(description=info.description)]

    def _v1_type(self, kind: Any) -> Any:
        """A constrained type, or one that both versions have under one name."""
        if not _is_v1_constrained(kind):
            return getattr(pydantic, kind.__name__, kind)
        limits = {name: value for name in _BOUNDS if (value := getattr(kind, name, None)) is not None}
        if item_type := getattr(kind, "item_type", None):
            container = next(base for base in (list, set, frozenset) if issubclass(kind, base))
            unique: Any = {"uniqueItems": True} if getattr(kind, "unique_items", False) else None
            limited = Field(min_length=kind.min_items, max_length=kind.max_items, json_schema_extra=unique)
            return Annotated[container[self.of(item_type)], limited]
        if regex := getattr(kind, "regex", None):
            limits["pattern"] = f"^(?:{getattr(regex, 'pattern', regex)})"  # It is matched, not searched for.
        if getattr(kind, "strip_whitespace", False) and issubclass(kind, str):
            return Annotated[str, pydantic.StringConstraints(strip_whitespace=True, **limits)]
        base = next(
            base for base in kind.__mro__ if base.__module__ in ("builtins", "datetime", Decimal.__module__)
        )
        return Annotated[base, Field(**limits)]


def _is_v1_constrained(kind: type) -> bool:
    return any(
        b.__module__ == "pydantic.v1.types" and b.__name__.startswith("Constrained") for b in kind.__mro__
    )


def _parsed(model: Any, data: Any, handler: Any) -> Any:
    return model.parse_obj(data)
