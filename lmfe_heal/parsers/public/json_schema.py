"""`JsonSchemaParser`."""

from dataclasses import replace
from typing import Any, Literal, cast

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.characters import config as configs
from lmfe_heal.parsers.characters.config import CharacterLevelParserConfig, checked_config
from lmfe_heal.parsers.json_schema.reading.references import Documents
from lmfe_heal.parsers.json_schema.reading.sources import document_of, documents_by_uri
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.metering import nesting_error
from lmfe_heal.parsers.public.arguments import either
from lmfe_heal.parsers.public.base import BuiltInParser, recognizer_of
from lmfe_heal.parsers.recognizer import Recognizer

_DEFAULT_WHITESPACE = 96

_Settings = tuple[int, bool, int]
"""A config's whitespace, field order and array length."""


class _Unset:
    def __repr__(self) -> str:
        return "<from config>"


_UNSET: Any = _Unset()


class JsonSchemaParser(BuiltInParser):
    """The JSON documents that a schema allows.

    `schema` is a dict, a bool, JSON text, a pydantic model or any type that `TypeAdapter` takes.
    None is any JSON. OpenAI's `response_format` is unwrapped. A key that is ignored, but looks like a
    keyword or a field, gives a `SchemaWarning`. `dialect="openapi"` reads `nullable` and Gemini's spellings.

    `source` is the text that each `Quote`, or string with `"x-quote": true`, must stand in.

    These shape what the model writes, and never reject text that the prompt already holds:

    - `key_order`: "any", or "declared" for the order of `properties`.
    - `undeclared_keys`: whether an object that declares properties, and says nothing of others, is
      offered invented keys.
    - `require_all_keys`: whether the optional keys must be filled too.
    - `max_whitespace`: the longest run of whitespace.

    `registry` holds the outside documents that references name, as a `referencing.Registry`, a mapping
    from URI to schema, or a list of schemas that have an `$id`.
    With `check_formats=False`, `format` is only an annotation. `limits` bound what the schema may cost.

    `config` and `json_schema`, another name for `schema`, are lm-format-enforcer's. What `key_order` and
    `max_whitespace` leave unset comes from `config`, then from the `LMFE_*` variables, and is else
    "any" and 96.
    """

    _recognizer: JsonRecognizer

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
        dialect: Literal["openapi"] | None = None,
        source: str | None = None,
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
        recognizer = self._recognizer = JsonRecognizer(
            schema,
            key_order=("declared" if is_forced else "any") if key_order is _UNSET else key_order,
            undeclared_keys=undeclared_keys,
            require_all_keys=require_all_keys,
            max_whitespace=whitespace if max_whitespace is _UNSET else max_whitespace,
            registry=registry,
            check_formats=check_formats,
            dialect=dialect,
            source=source,
            limits=limits,
        )
        if is_forced or array_length:
            recognizer.style = replace(
                recognizer.style, required_first=is_forced, max_array_length=array_length or None
            )
        self._config, self._alphabet = config, configs.alphabet_from_environment()
        self._has_keyword = key_order is not _UNSET, max_whitespace is not _UNSET

    def _default_config(self) -> CharacterLevelParserConfig:
        alphabet = self._alphabet or configs.alphabet_from_environment()
        return CharacterLevelParserConfig(alphabet, *_enforced_by(self._recognizer))

    def _under(self, config: CharacterLevelParserConfig) -> Recognizer:
        recognizer, (has_order, has_whitespace) = self._recognizer, self._has_keyword
        whitespace, is_forced, array_length = _settings(config)
        if has_whitespace:
            whitespace = recognizer.style.max_whitespace
        if _enforced_by(recognizer) == (whitespace, is_forced and not has_order, array_length):
            return recognizer
        arguments: dict[str, Any] = recognizer.arguments | {"max_whitespace": whitespace}
        if not has_order:
            del arguments["key_order"]
        return recognizer_of(JsonSchemaParser(config=config, **arguments))


def _enforced_by(recognizer: JsonRecognizer) -> _Settings:
    style = recognizer.style
    return style.max_whitespace, style.required_first, style.max_array_length or 0


def _settings(config: CharacterLevelParserConfig | None) -> _Settings:
    if config is None:
        if not configs.may_have_variables():
            return _DEFAULT_WHITESPACE, False, 0
        whitespace = configs.whitespace_from_environment(_DEFAULT_WHITESPACE)
        length = configs.array_length_from_environment(0)
        return whitespace, configs.field_order_from_environment(), max(length, 0)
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
