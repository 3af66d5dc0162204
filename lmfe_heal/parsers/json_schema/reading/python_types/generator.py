"""Hooks into pydantic's schema generator, for each type whose validation is stricter than its schema."""

import json
from typing import Any, Literal

from pydantic_core import PydanticOmit, SchemaValidator, ValidationError

from lmfe_heal.parsers.json_schema.pydantic_formats import FinerFormats
from lmfe_heal.parsers.json_schema.reading.drafts import QUOTE, REFUSED
from lmfe_heal.parsers.json_schema.reading.python_types import (
    checks,
    members,
    numbers,
    parts,
    strings,
    temporal,
)
from lmfe_heal.parsers.json_schema.reading.python_types.fields import Field, object_of, paths_of
from lmfe_heal.parsers.json_schema.reading.python_types.parts import Core, Json, both, matching


class TightSchema(FinerFormats):
    def __init__(self, config: Core) -> None:
        super().__init__()
        self._settings = config
        self._cores: dict[str, Core] = {}

    @property
    def mode(self) -> Literal["validation"]:
        return "validation"

    def build_schema_type_to_method(self) -> Any:
        return _Methods(self)

    def sort(self, value: Json, parent_key: str | None = None) -> Json:
        return value

    def encode_default(self, dft: Any) -> None:
        """A default constrains nothing, and encoding one builds an adapter."""

    def emit_warning(self, kind: str, detail: str) -> None:
        """They are about annotations, or about choices that JSON can't spell."""

    def generate_inner(self, schema: Any) -> Json:
        outer = self._settings
        self._settings = schema.get("config", outer)
        try:
            checks.refuse_beyond_a_grammar(schema)
            written = super().generate_inner(schema)
            return strings.as_quoted(written, schema, self._settings) if QUOTE in written else written
        except parts.Unenforceable as reason:
            if "ref" not in schema:
                return {REFUSED: str(reason)}
            refusal = {"pydantic_js_updates": {REFUSED: str(reason)}}
            return self.generate_inner({"type": "any", "ref": schema["ref"], "metadata": refusal})
        finally:
            self._settings = outer

    def definitions_schema(self, schema: Any) -> Json:
        self._cores |= {core["ref"]: core for core in schema["definitions"]}
        return super().definitions_schema(schema)

    def _resolve(self, core: Core) -> Core:
        return self._resolve(self._cores[core["schema_ref"]]) if core["type"] == "definition-ref" else core

    int_schema: Any = staticmethod(numbers.integer)
    float_schema: Any = staticmethod(numbers.real)
    decimal_schema: Any = staticmethod(numbers.decimal)
    fraction_schema: Any = staticmethod(numbers.fraction)
    date_schema: Any = staticmethod(temporal.day)
    time_schema: Any = staticmethod(temporal.moment)
    datetime_schema: Any = staticmethod(temporal.moment)
    timedelta_schema: Any = staticmethod(temporal.duration)

    def complex_schema(self, schema: Any) -> Json:
        return matching(numbers.COMPLEX)

    def str_schema(self, schema: Any) -> Json:
        return strings.text(schema, self._settings)

    def bytes_schema(self, schema: Any) -> Json:
        return strings.binary(schema, self._settings)

    def uuid_schema(self, schema: Any) -> Json:
        return {"type": "string", "format": f"uuid{schema.get('version') or ''}"}

    def url_schema(self, schema: Any) -> Json:
        written = super().url_schema(schema)
        if "late_max_length" in schema:
            written = both(written, strings.no_longer_once_normalised(schema["max_length"]))
        return both(
            written, matching(strings.NO_SHORTER_ONCE_NORMALISED) if "late_min_length" in schema else {}
        )

    def multi_host_url_schema(self, schema: Any) -> Json:
        one_host = matching("[^/]*//[^,/]*(?:/.*)?")  # A comma, even in a password, starts another.
        return both(super().multi_host_url_schema(schema), one_host)

    def json_schema(self, schema: Any) -> Json:
        content = self.generate_inner(schema.get("schema") or {"type": "any"})
        try:
            return matching(strings.embedded_json(content, self.resolve_ref_schema))
        except RuntimeError:  # The type is still being generated.
            raise parts.Unenforceable(
                "recursion can't be enforced inside Json[...]; use the type itself"
            ) from None

    def is_subclass_schema(self, schema: Any) -> Json:
        raise parts.Unenforceable("JSON can't spell a class; use a Literal of the names")

    def literal_schema(self, schema: Any) -> Json:
        written = super().literal_schema(schema)
        return written if _are_plain(schema["expected"]) else _readable(written, schema)

    def enum_schema(self, schema: Any) -> Json:
        written = super().enum_schema(schema)
        values = [member.value for member in schema["members"]]
        return written if _are_plain(values) else _readable(written, schema)

    def function_after_schema(self, schema: Any) -> Json:
        constraint = checks.late_constraint(schema)
        if constraint is None:
            return super().function_after_schema(schema)
        constrained = checks.constrained(schema["schema"], *constraint, self._resolve)
        # In `allOf`, pydantic's own word on the constraint can't overwrite ours.
        return {"allOf": [self.generate_inner(constrained)]}

    def chain_schema(self, schema: Any) -> Json:
        first, *later = schema["steps"]
        written = self.generate_inner(first)
        for step in later:
            if step["type"] == "function-wrap" and parts.is_built_in(parts.function_of(step)):
                written = both(written, self.generate_inner(step["schema"]))
            elif step["type"] == "is-instance" and step["cls"].__name__ == "Hashable":
                written = both(written, {"type": members.SCALAR_TYPES})
        return written

    def union_schema(self, schema: Any) -> Json:
        if schema.get("custom_error_type") == "byte_size":
            return {"anyOf": [{"type": "integer", "minimum": 0}, matching(numbers.BYTE_SIZE)]}
        return super().union_schema(schema)

    def tagged_union_schema(self, schema: Any) -> Json:
        """A tag must be written even if it has a default."""
        choices = {id(choice): choice for choice in parts.choices_of(schema)}.values()
        return {"anyOf": [self._with_tag(choice, schema["discriminator"]) for choice in choices]}

    def _with_tag(self, choice: Core, discriminator: Any) -> Json:
        record = self._resolve(choice)
        while record["type"] in parts.WRAPPERS:
            record = self._resolve(record["schema"])
        if record["type"] == "tagged-union":
            tagged = [self._with_tag(inner, discriminator) for inner in parts.choices_of(record)]
            return both(self.generate_inner(choice), {"anyOf": tagged})
        fields, config = members.fields_of(record), record.get("config", self._settings)
        if callable(discriminator):
            tags = [name for name, field in fields.items() if _is_literal(field)]
        else:
            tags = [discriminator if isinstance(discriminator, str) else discriminator[0][0]]
        keys = [paths_of(tag, fields.get(tag, {}), config)[0][0] for tag in tags]
        return both(self.generate_inner(choice), {"required": keys} if keys else {})

    def _named_required_fields_schema(self, named_required_fields: Any) -> Json:
        fields = []
        for name, required, core in named_required_fields:
            try:
                value = {"title": name, **self.generate_inner(core)}
            except PydanticOmit:
                reason = "a required field is left out of the schema; give it a default"
                value = {REFUSED: reason} if required else parts.nothing()
            if core.get("init") is False:
                required, value = False, parts.nothing()
            fields.append(Field(name, core, required, value))
        return object_of(fields, self._settings)

    def model_fields_schema(self, schema: Any) -> Json:
        written = super().model_fields_schema(schema)
        if "extras_keys_schema" in schema:
            extra_keys = self._key(schema["extras_keys_schema"], distinct=False)
            written["propertyNames"] = {"anyOf": [{"enum": list(written["properties"])}, extra_keys]}
        return written

    def _common_set_schema(self, schema: Any) -> Json:
        written = super()._common_set_schema(schema)
        item, distinct = schema.get("items_schema", {"type": "any"}), schema.get("min_length", 0) > 1
        rule = members.hashable(item, self._settings, self._resolve, distinct)
        return {**written, "items": both(written["items"], rule)}

    def dict_schema(self, schema: Any) -> Json:
        values = self.generate_inner(schema.get("values_schema", {"type": "any"}))
        written = {"type": "object", "additionalProperties": values}
        keys = self._key(schema.get("keys_schema", {"type": "any"}), schema.get("min_length", 0) > 1)
        if keys and keys != {"type": "string"}:
            written["propertyNames"] = keys
        self.update_with_validations(written, schema, self.ValidationsMapping.object)
        return written

    frozendict_schema = ordered_dict_schema = counter_schema = dict_schema

    def _key(self, core: Core, distinct: bool) -> Json:
        """The strings that pydantic reads as keys of this type."""
        core = self._resolve(core)
        kind = core["type"]
        if kind == "function-after" and (constraint := checks.late_constraint(core)):
            return self._key(checks.constrained(core["schema"], *constraint, self._resolve), distinct)
        if kind == "nullable" or (kind in parts.WRAPPERS and not parts.is_built_in(parts.function_of(core))):
            return self._key(core["schema"], distinct)
        if kind in ("any", "bool"):
            return {} if kind == "any" else {"enum": ["true", "false"]}
        if kind in ("enum", "literal"):
            return _readable(self.resolve_ref_schema(self.generate_inner(core)), core, as_keys=True)
        if kind in ("tuple", "frozenset", "model", "dataclass", "named-tuple", "call", "none"):
            raise parts.Unenforceable("pydantic can't read such a key from JSON; use a list of pairs")
        if kind == "float":
            return both(numbers.in_quotes(core), matching(members.FLOAT_KEY) if distinct else {})
        rule = members.hashable(core, self._settings, self._resolve, True) if distinct else {}
        if kind == "union":
            return both({"anyOf": [self._key(choice, distinct) for choice in parts.choices_of(core)]}, rule)
        written = numbers.in_quotes(core) if kind in ("int", "decimal") else self.generate_inner(core)
        return both(written, rule)


class _Methods:
    """Finds a type's method when it is met, where pydantic lists all of them first."""

    def __init__(self, generator: TightSchema) -> None:
        self._generator = generator

    def __getitem__(self, kind: str) -> Any:
        return getattr(self._generator, f"{kind.replace('-', '_')}_schema")


def _are_plain(values: list[Any]) -> bool:
    return all(type(value) in (str, int) for value in values)


def _is_literal(field: Core) -> bool:
    core = field["schema"]
    return bool((core["schema"] if core["type"] == "default" else core)["type"] == "literal")


def _readable(written: Json, core: Core, *, as_keys: bool = False) -> Json:
    """The values of an enum or a literal that come back from JSON. A tuple or a date, say, may not."""
    values = written["enum"] if "enum" in written else [written["const"]]
    if as_keys:
        values = [value if isinstance(value, str) else json.dumps(value) for value in values]
    validator = SchemaValidator({"type": "dict", "keys_schema": core} if as_keys else core)
    readable = []
    for value in values:
        try:
            validator.validate_json(json.dumps({value: None} if as_keys else value))
        except ValidationError:
            continue
        readable.append(value)
    if not readable:
        raise parts.Unenforceable(
            "pydantic reads none of these values back from JSON; use strings, or an IntEnum"
        )
    return {"enum": readable}
