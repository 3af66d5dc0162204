"""The items of sets and the keys of dicts, which are hashed and compared once they are parsed."""

from collections.abc import Callable
from functools import partial

from lmfe_heal.parsers.json_schema.reading.python_types import numbers, parts, strings
from lmfe_heal.parsers.json_schema.reading.python_types.fields import Field, object_of
from lmfe_heal.parsers.json_schema.reading.python_types.parts import Core, Json, both, matching

SCALAR_TYPES = ["null", "boolean", "number", "string"]

_UNHASHABLE = {"list", "set", "dict", "deque", "counter", "ordered-dict", "typed-dict"}
_SPELLED_ONE_WAY = {"int", "bool", "none", "date", "enum", "literal"}
_NO_TRAILING_ZERO = r"(?!-0$)-?[0-9]+(?:\.[0-9]*[1-9])?"
_ONE_SPELLING = {
    "uuid": "[0-9a-f-]*",
    "decimal": _NO_TRAILING_ZERO,
    "datetime": "[0-9-]*T[0-9:]*Z?",
    "time": "[0-9:]*Z?",
}
FLOAT_KEY = r"(?!-0\.0$)-?[0-9]+\.(?:0|[0-9]*[1-9])"


def hashable(
    core: Core, config: Core, resolve: Callable[[Core], Core], distinct: bool, depth: int = 0
) -> Json:
    """What a member must satisfy besides its own schema. With `distinct`, no two may be equal once parsed."""
    core = resolve(core)
    kind = core["type"]
    if depth > 16:
        raise parts.Unenforceable("a set of a recursive type can't be enforced; use a list")

    def inner(part: Core, config: Core = config) -> Json:
        return hashable(part, config, resolve, distinct, depth + 1)

    if kind in _UNHASHABLE or (kind in ("model", "dataclass") and core["cls"].__hash__ is None):
        raise parts.Unenforceable(
            "the set's items can't be hashed; use a list, or tuples and frozen models as items"
        )
    if kind == "any":
        plain = {"type": ["null", "integer", "string"]}  # True equals 1.
        return plain if distinct else {"type": SCALAR_TYPES}
    if kind == "nullable":
        rule = inner(core["schema"])
        return rule and {"anyOf": [{"type": "null"}, rule]}
    if kind == "tuple":
        rules = [inner(item) for item in core["items_schema"]]
        cut = core.get("variadic_item_index", len(rules))
        return {"prefixItems": rules[:cut], "items": rules[-1]} if any(rules) else {}
    if kind in ("model", "dataclass"):
        own = core.get("config", config)
        return inner(core["schema"], own) if core.get("root_model") else _fields(core, own, inner, distinct)
    if kind in ("union", "tagged-union"):
        choices = [resolve(choice) for choice in parts.choices_of(core)]
        rules = [inner(choice) for choice in choices]
        if not distinct or {choice["type"] for choice in choices} <= {"str", "int", "none", "literal"}:
            return {"allOf": rules} if any(rules) else {}
    elif kind in parts.WRAPPERS:
        function = parts.function_of(core)
        if not distinct or isinstance(function, partial) or not parts.is_built_in(function):
            return inner(core["schema"])
    elif not distinct or kind in _SPELLED_ONE_WAY or (kind == "bytes" and "val_json_bytes" not in config):
        return {}
    elif kind == "str":
        return _one_spelling_of_text(core, config)
    elif kind == "float":
        return {"minimum": -numbers.EXACT_INTEGERS, "maximum": numbers.EXACT_INTEGERS}
    elif kind in _ONE_SPELLING:
        return matching(_ONE_SPELLING[kind])
    raise parts.Unenforceable(
        "members that are written differently may be equal once parsed, so min_length can't be enforced; "
        "use a list, or check the size in a validator"
    )


def _one_spelling_of_text(core: Core, config: Core) -> Json:
    rule = matching(strings.TRIMMED) if strings.setting(core, config, "strip_whitespace") else {}
    if strings.setting(core, config, "to_lower"):
        return both(rule, matching(r"[\x00-\x40\x5b-\x7f]*"))
    if strings.setting(core, config, "to_upper"):
        return both(rule, matching(r"[\x00-\x60\x7b-\x7f]*"))
    return rule


def fields_of(record: Core) -> dict[str, Core]:
    """The fields of a model, dataclass or `TypedDict` by name. Empty for any other type."""
    while "fields" not in record and "schema" in record:
        record = record["schema"]
    fields = record.get("fields", {})
    return fields if isinstance(fields, dict) else {field["name"]: field for field in fields}


def _fields(record: Core, config: Core, inner: Callable[[Core, Core], Json], distinct: bool) -> Json:
    cls = record["cls"]
    frozen = (
        cls.__dataclass_params__.frozen if record["type"] == "dataclass" else cls.model_config.get("frozen")
    )
    if not (frozen or distinct):
        return {}  # The class has a hash of its own.
    fields = [
        Field(name, core, distinct, inner(core["schema"], config)) for name, core in fields_of(record).items()
    ]
    if distinct:
        # A field that is left out equals its default, and an extra key is dropped.
        return {**object_of(fields, config), "additionalProperties": False}
    return object_of(fields, config) if any(field.value for field in fields) else {}
