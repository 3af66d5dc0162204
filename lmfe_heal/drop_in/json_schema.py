"""The `JsonSchemaParser` that we export."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Literal, cast

from lmfe_heal.drop_in.arguments import either
from lmfe_heal.drop_in.built_in import BuiltIn
from lmfe_heal.drop_in.config import (
    CharacterLevelParserConfig,
    alphabet_from_environment,
    array_length_from_environment,
    checked_config,
    field_order_from_environment,
    may_have_variables,
    whitespace_from_environment,
)
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.json_schema import parser as core
from lmfe_heal.parsers.json_schema.reading.references import Documents
from lmfe_heal.parsers.json_schema.reading.sources import document_of, documents_by_uri
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.metering import nesting_error

_DEFAULT_WHITESPACE = 96

_Settings = tuple[int, bool, int]
"""A config's whitespace, field order and array length."""


class _Unset:
    def __repr__(self) -> str:
        return "<from config>"


_UNSET: Any = _Unset()


class JsonSchemaParser(core.JsonSchemaParser, BuiltIn):
    __doc__ = f"""{core.JsonSchemaParser.__doc__}
    `config` and `json_schema`, another name for `schema`, are lm-format-enforcer's. What `key_order` and
    `max_whitespace` leave unset comes from `config`, then from the `LMFE_*` variables, and is else
    "any" and {_DEFAULT_WHITESPACE}.
    """

    _OWN_MEMBERS = BuiltIn._OWN_MEMBERS | {"_has_keyword", "_settings", "_style"}

    _reconfigured: JsonSchemaParser | None = None

    def __init__(
        self,
        schema: Any = None,
        config: CharacterLevelParserConfig | None = None,
        *,
        key_order: Literal["any", "declared"] = _UNSET,
        undeclared_keys: bool = False,
        require_all_keys: bool = False,
        max_whitespace: int = _UNSET,
        registry: Documents = None,
        check_formats: bool = True,
        limits: Limits | None = None,
        json_schema: Any = None,
    ) -> None:
        if json_schema is not None:
            schema = either(schema=schema, json_schema=json_schema)
        whitespace, is_forced, array_length = _settings(config)
        if key_order is not _UNSET:
            is_forced = False
        elif is_forced:
            schema, registry = _in_required_order(schema, registry)
        core.JsonSchemaParser.__init__(
            self,
            schema,
            key_order=("declared" if is_forced else "any") if key_order is _UNSET else key_order,
            undeclared_keys=undeclared_keys,
            require_all_keys=require_all_keys,
            max_whitespace=whitespace if max_whitespace is _UNSET else max_whitespace,
            registry=registry,
            check_formats=check_formats,
            limits=limits,
        )
        if is_forced or array_length:
            self._style = replace(
                self._style, required_first=is_forced, max_array_length=array_length or None
            )
        self._config, self._alphabet = config, alphabet_from_environment()
        self._has_keyword = key_order is not _UNSET, max_whitespace is not _UNSET
        self._settings = self._style.max_whitespace, is_forced, array_length

    def _default_config(self) -> CharacterLevelParserConfig:
        return CharacterLevelParserConfig(self._alphabet or alphabet_from_environment(), *self._settings)

    def _under(self, config: CharacterLevelParserConfig) -> BuiltIn:
        has_order, has_whitespace = self._has_keyword
        whitespace, is_forced, array_length = _settings(config)
        wanted = (
            self._settings[0] if has_whitespace else whitespace,
            is_forced and not has_order,
            array_length,
        )
        for parser in (self, self._reconfigured):
            if parser is not None and parser._settings == wanted:
                return parser
        arguments: dict[str, Any] = self._arguments | {"config": replace(config)}
        if not has_order:
            del arguments["key_order"]
        if not has_whitespace:
            del arguments["max_whitespace"]
        parser = self._reconfigured = JsonSchemaParser(**arguments)
        return parser


def _settings(config: CharacterLevelParserConfig | None) -> _Settings:
    if config is None:
        if not may_have_variables():
            return _DEFAULT_WHITESPACE, False, 0
        whitespace, length = (
            whitespace_from_environment(_DEFAULT_WHITESPACE),
            array_length_from_environment(0),
        )
        return whitespace, field_order_from_environment(), max(length, 0)
    whitespace, length = checked_config(config).max_consecutive_whitespaces, config.max_json_array_length
    if type(whitespace) is not int or whitespace < 0:
        raise UsageError(
            f"max_consecutive_whitespaces must be a whole number, zero or more, not {whitespace!r}"
        )
    if type(length) is not int:
        raise UsageError(
            f"max_json_array_length must be a whole number, or zero for no limit, not {length!r}"
        )
    return whitespace, bool(config.force_json_field_order), max(length, 0)


def _in_required_order(schema: Any, registry: Documents) -> tuple[Any, Documents]:
    """The same schemas, with the required properties declared in the order in which they are required.

    A Python type's are so already.
    """
    copies: dict[int, Any] = {}

    def reordered(node: Any) -> Any:
        if isinstance(node, list | dict) and id(node) not in copies:
            is_list = isinstance(node, list)
            copy = [*map(reordered, node)] if is_list else {key: reordered(node[key]) for key in node}
            copies[id(node)] = copy if is_list else _required_first(cast("dict[str, Any]", copy))
        return copies.get(id(node), node)

    try:
        document = document_of(schema)[0] if isinstance(schema, str | bytes) else schema
        documents = documents_by_uri(registry)
        return reordered(document), reordered(documents)
    except RecursionError:
        raise nesting_error() from None


def _required_first(schema: dict[str, Any]) -> dict[str, Any]:
    properties, required = schema.get("properties"), schema.get("required")
    if isinstance(properties, dict) and isinstance(required, list | tuple):
        first = {key: properties[key] for key in required if isinstance(key, str) and key in properties}
        schema["properties"] = first | properties
    return schema
