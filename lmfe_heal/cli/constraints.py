"""Reads the schema, the pattern or the grammar that a command is given."""

import importlib
import inspect
import json
import os
import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from enum import Enum
from functools import reduce, wraps
from pathlib import Path
from typing import Annotated, Any

import typer

from lmfe_heal.cli.inputs import read_file, read_grammar
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.public.base import AnyParser
from lmfe_heal.parsers.public.schemas import recognizer_for_schema
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.parsers.regex.parser import RegexRecognizer

SCHEMA_HELP = "A JSON Schema, in a JSON or YAML file or inline, or a Python type."
SchemaOption = Annotated[
    str | None,
    typer.Option(metavar="FILE|module:Class", help=SCHEMA_HELP),
]
RegexOption = Annotated[str | None, typer.Option(metavar="PATTERN", help="A pattern for the whole output.")]
GrammarOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A grammar, in Lark or GBNF.")]
SourceOption = Annotated[str | None, typer.Option(metavar="TEXT", help="The text that quotes must stand in.")]

_TYPE_NAME = re.compile(r"(?P<module>[\w.]+|.+\.py):(?P<name>[\w.]+)")
_JSON_START = re.compile(r"\s*(\{|(true|false)\s*\Z)")
_YAML_KEYWORD = re.compile(r"^(\$schema|\$ref|type|properties|items|enum|anyOf|oneOf|allOf):(\s|\Z)", re.M)
_PATTERN_SIGN = re.compile(r"[][(){}|*+?^$]|\\[dwsDWS](?![a-z])")


class KeyOrder(str, Enum):
    any = "any"
    declared = "declared"


class Dialect(str, Enum):
    openapi = "openapi"


@dataclass(frozen=True, kw_only=True)
class SchemaOptions:
    """Those of `JsonSchemaParser`."""

    undeclared_keys: Annotated[
        bool, typer.Option("--undeclared-keys", help="Allow keys that the schema does not name.")
    ] = False
    require_all_keys: Annotated[
        bool, typer.Option("--require-all-keys", help="Have the optional keys filled too.")
    ] = False
    key_order: Annotated[KeyOrder | None, typer.Option(help="The order of keys; any by default.")] = None
    max_whitespace: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The longest run of whitespace; 96 by default.")
    ] = None
    check_formats: Annotated[bool, typer.Option(help="Hold a string to its format.")] = True
    dialect: Annotated[Dialect | None, typer.Option(help="Read the schema as OpenAPI's, with nullable.")] = (
        None
    )
    registry: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A schema that $ref names, by $id or by its file. Repeatable."),
    ] = None

    def given(self) -> dict[str, Any]:
        return {
            name: value.value if isinstance(value, Enum) else value
            for name, value in vars(self).items()
            if value != getattr(SchemaOptions, name) and value != []
        }

    def changing_values(self) -> dict[str, Any]:
        """Those that bear on which values can be written, and not only on their layout."""
        given = {name: [value] for name, value in self.given().items()}
        if self.registry:
            given["registry"] = [_read_document(path) for path in self.registry]
        return {name: value for name, value in given.items() if name not in ("key_order", "max_whitespace")}


def with_schema_options(command: Callable[..., None]) -> Callable[..., None]:
    """Shows typer each field of `SchemaOptions` in place of the command's `schema_options`."""
    added = inspect.signature(SchemaOptions).parameters

    @wraps(command)
    def run(**arguments: Any) -> None:
        options = SchemaOptions(**{name: arguments.pop(name) for name in added})
        command(**arguments, schema_options=options)

    parameters = list(inspect.signature(command).parameters.values())
    place = [parameter.name for parameter in parameters].index("schema_options")
    parameters[place : place + 1] = added.values()
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(run)["__signature__"] = inspect.Signature(parameters)
    return run


def read_parser(
    schema: str | None, regex: str | None, grammar: Path | None, options: SchemaOptions
) -> Recognizer | None:
    flags = {"--schema": schema, "--regex": regex, "--grammar": grammar}
    if len(named := [name for name, value in flags.items() if value is not None]) > 1:
        raise UsageError(f"give {named[0]} or {named[1]}, not both")
    found = None if schema is None else read_schema(schema)
    if given := options.given():
        if found is None or isinstance(found, AnyParser | re.Pattern):
            flag = next(iter(given)).replace("check_formats", "no_check_formats").replace("_", "-")
            raise UsageError(
                f"--{flag} goes with a JSON schema or a type, not a pattern, a grammar or a parser"
            )
        if options.registry:
            given["registry"] = _read_registry(options.registry, Path(schema or "").parent)
        return JsonRecognizer(found, **given)
    if grammar is not None:
        return read_grammar(grammar)
    return recognizer_for_schema(found) if regex is None else RegexRecognizer(regex)


def check_source(parser: Recognizer | None, source: str | None) -> None:
    has_quotes = parser is not None and parser.has_quotes
    if source is not None and not has_quotes:
        raise UsageError('--source needs a Quote in the schema: {"type": "string", "x-quote": true}')
    if source is None and parser is not None:
        try:
            parser.check_source()  # A parser from a module may have its own.
        except UsageError:
            raise UsageError(
                "the schema has a Quote, so give --source, to say what it must stand in"
            ) from None


def with_source(parser: Recognizer | None, source: str | None) -> Recognizer | None:
    check_source(parser, source)
    return parser if parser is None or source is None else parser.with_source(source)


def read_schema(source: str) -> Any:
    """JSON text, or whatever a module holds under the name."""
    if os.path.exists(source):
        return _read_document(Path(source))
    if source.lstrip().startswith("{"):
        return source
    if named := _TYPE_NAME.fullmatch(source):
        return _import_type(named["module"], named["name"])
    if _YAML_KEYWORD.search(source):
        return _from_yaml(source, "the schema")
    if source.lower().endswith((".json", ".yaml", ".yml", ".py")):
        return _read_document(Path(source))
    advice = "for a Python type, write module:Class or file.py:Class, and for a pattern use --regex"
    if _PATTERN_SIGN.search(source):
        advice = "if it is a pattern, give it as --regex"
    raise UsageError(f"there is no schema file {source!r:.200}; {advice}")


def _read_document(path: Path) -> str:
    """The name decides. Where it says nothing, as for a pipe, the text must show what it is."""
    text, suffix = read_file(path, "the schema"), path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        return _from_yaml(text, str(path))
    classes = re.findall(r"^class (\w+)", text, re.MULTILINE)
    if suffix == ".py" or classes:
        has = f" (it has {', '.join(classes):.200})" if len(classes) > 1 else ""
        name = classes[-1] if classes else "Class"
        raise UsageError(f"{path} is Python; name the type in it too, as --schema {path}:{name}{has}")
    if suffix in (".lark", ".gbnf"):
        raise UsageError(f"{path} is a grammar; give it as --grammar {path}")
    if not _JSON_START.match(text) and _YAML_KEYWORD.search(text):
        return _from_yaml(text, str(path))
    if suffix == ".json" or _JSON_START.match(text):
        return text
    raise UsageError(
        f"{path} is no schema in JSON or YAML; give a pattern itself as --regex, or a grammar as --grammar"
    )


def _from_yaml(text: str, name: str) -> str:
    from lmfe_heal.cli.yaml_schema import yaml_to_json  # PyYAML is slow to import.

    return yaml_to_json(text, name)


def _read_registry(paths: list[Path], folder: Path) -> dict[str, Any]:
    """Each under its $id, and under its path from the schema's folder."""
    documents = {}
    for path in paths:
        try:
            document = json.loads(_read_document(path))
        except (json.JSONDecodeError, RecursionError) as error:
            raise UsageError(f"{path} is not JSON: {error}") from None
        uri = document.get("$id") if isinstance(document, dict) else None
        documents[Path(os.path.relpath(path, folder)).as_posix()] = document
        if isinstance(uri, str):
            documents[uri] = document
    return documents


def _import_type(module: str, name: str) -> Any:
    folder, module_name = Path(), module
    if module.endswith(".py"):
        folder, module_name = Path(module).parent, Path(module).stem
    sys.path.insert(0, str(folder.resolve()))
    try:
        with redirect_stdout(sys.stderr):
            found = reduce(getattr, name.split("."), importlib.import_module(module_name))
    except Exception as error:  # The user's module may raise anything.
        raise UsageError(f"can't load {module}:{name}: {type(error).__name__}: {error}") from None
    if found is None:
        raise UsageError(f"{module}:{name} is None, not a schema")
    return found
