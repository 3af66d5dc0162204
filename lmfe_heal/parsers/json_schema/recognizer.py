"""The recognizer of a JSON schema."""

import inspect
import json
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any, Literal, TypeVar

from lmfe_heal.errors import SchemaWarning, UsageError
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.json_schema.decimals import with_quoted_decimals
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.graph import CONSTRAINT_SIZE, Graph
from lmfe_heal.parsers.json_schema.logic.schemas import Schema
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, OBJECT
from lmfe_heal.parsers.json_schema.marks import Marks
from lmfe_heal.parsers.json_schema.quotes.source import Source
from lmfe_heal.parsers.json_schema.reading.drafts import DECIMAL
from lmfe_heal.parsers.json_schema.reading.faults import escape
from lmfe_heal.parsers.json_schema.reading.reader import Rules, read_schema
from lmfe_heal.parsers.json_schema.reading.references import Documents
from lmfe_heal.parsers.json_schema.reading.snapshot import Snapshot
from lmfe_heal.parsers.json_schema.reading.sources import document_of, documents_by_uri, unwrapped
from lmfe_heal.parsers.json_schema.reading.template import template_of
from lmfe_heal.parsers.json_schema.states import document
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.limits import Limits, checked_limits
from lmfe_heal.parsers.metering import allow_for_text, check_time, nesting_error
from lmfe_heal.parsers.named_characters import named_in_schemas
from lmfe_heal.parsers.recognizer import UNUSED_SOURCE, Recognizer

T = TypeVar("T")


class JsonRecognizer(Recognizer):
    """The JSON documents that a schema allows. `JsonSchemaParser` explains the arguments."""

    def __init__(
        self,
        schema: Any = None,
        *,
        key_order: Literal["any", "declared"] = "any",
        undeclared_keys: bool = False,
        require_all_keys: bool = False,
        max_whitespace: int = 96,
        registry: Documents = None,
        check_formats: bool = True,
        dialect: Literal["openapi"] | None = None,
        source: str | None = None,
        limits: Limits | None = None,
    ) -> None:
        if key_order not in ("any", "declared"):
            raise UsageError(f'key_order must be "any" or "declared", not {key_order!r}')
        if type(max_whitespace) is not int or max_whitespace < 0:
            raise UsageError(f"max_whitespace must be a whole number, zero or more, not {max_whitespace!r}")
        if dialect not in (None, "openapi"):
            raise UsageError(f'dialect must be "openapi" or None, not {dialect!r:.80}')
        if not isinstance(source, str | None):
            raise UsageError(f"source must be a str, not {type(source).__name__}")
        self.quoted_source = source
        self.style = Style(
            key_order == "declared", bool(undeclared_keys), bool(require_all_keys), max_whitespace
        )
        self.limits = checked_limits(limits)
        self._options = {
            "key_order": key_order,
            "undeclared_keys": undeclared_keys,
            "require_all_keys": require_all_keys,
            "max_whitespace": max_whitespace,
            "check_formats": check_formats,
            "dialect": dialect,
            "limits": limits,
        }
        self.warnings: list[SchemaWarning] = []
        self.tables.run(self._build, schema, registry)
        for warning in self.warnings:
            warnings.warn(warning, stacklevel=_level_of_caller())

    def _build(self, schema: Any, registry: Documents) -> None:
        check_time()
        schema = unwrapped(schema)
        document, self.adapter = document_of(schema)
        options = self._options
        self.rules = Rules(bool(options["check_formats"]), self.adapter is not None, bool(options["dialect"]))
        documents = documents_by_uri(registry)
        self.python_type = None if self.adapter is None else schema
        self._snapshot = Snapshot(document, documents)
        self._prepare(document, documents)

    def _prepare(self, *documents: Any) -> None:
        self._source = None if self.quoted_source is None else Source.of(self.quoted_source)
        graph = self._read(*documents)
        self._only_graph = None if self._snapshot.is_a_copy else graph

    def _read(self, document: Any = None, documents: Any = None) -> Graph:
        if self._source is None:
            root, library, self.warnings, quotes = read_schema(document, documents, self.rules)
            graph, self.has_quotes = Graph(root, library.close()), bool(quotes)
        else:
            template = template_of(self._snapshot, self.rules, self.limits)
            if not template.has_quotes:
                raise UsageError(UNUSED_SOURCE)
            graph, self.has_quotes, self.warnings = template.graph_for(self._source), True, template.warnings
        return self.tables.keep(self.tables.others, Graph, graph, CONSTRAINT_SIZE * len(graph.members))

    def _with_source(self, source: str) -> "JsonRecognizer":
        sourced = object.__new__(JsonRecognizer)
        own = {name: value for name, value in vars(self).items() if name not in ("tables", "masks")}
        vars(sourced).update(own, quoted_source=source)
        sourced.tables.run(sourced._prepare)
        return sourced

    def spans(self, text: str) -> dict[str, tuple[int, int]]:
        if self._source is None:
            return {}
        quotes = self._examine(text, lambda root: Marks("source", str).within(root, json.loads(text)))
        spans = {
            "".join([f"/{escape(step)}" for step in path]): self._source.span_of(quotes[path])
            for path in quotes
        }
        return {pointer: span for pointer, span in spans.items() if span}

    def _examine(self, text: str, examine: Callable[[Constraint], T]) -> T:
        def run() -> T:
            allow_for_text(16 * len(text))
            graph = self.graph  # Its constraints last only as long as it does.
            return examine(graph.root)

        return self.tables.run(run)

    @cached_property
    def has_decimals(self) -> bool:
        members = self.graph.members if self.adapter is not None else ()
        return any(isinstance(member, Schema) and DECIMAL in member.keywords for member in members)

    @property
    def graph(self) -> Graph:
        """What outputs work out stays on the constraints. To drop it with the tables, they are read anew."""
        graph: Graph | None = self._only_graph or self.tables.others.get(Graph)
        return graph or self.tables.run(self._read, *self._snapshot.load())

    @property
    def document(self) -> Any:
        return self._snapshot.load()[0]

    @property
    def arguments(self) -> dict[str, Any]:
        document, registry = self._snapshot.load()
        return {
            "schema": document if self.adapter is None else self.python_type,
            "registry": registry,
            "source": self.quoted_source,
            **self._options,
        }

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(JsonRecognizer, **self.arguments), (), {"style": self.style}

    def first_state(self) -> State:
        return State.after(document.Root(self.graph, self.style.interned()).start())

    def _after_prefill(self, prefill: bytes) -> State:
        return document.resume(self.graph, self.style.interned(), prefill)

    @property
    def root_openers(self) -> str:
        graph = self.graph
        kinds = self.tables.run(graph.root.allowed_kinds)
        return "{" * bool(kinds & OBJECT) + "[" * bool(kinds & ARRAY)

    def value(self, text: str) -> Any:
        try:
            if self.has_decimals:
                # Text that is no JSON is left for pydantic to refuse.
                with suppress(json.JSONDecodeError):
                    text = self._examine(text, partial(with_quoted_decimals, text=text))
            return json.loads(text) if self.adapter is None else self.adapter.validate_json(text)
        except RecursionError:
            raise nesting_error("the output") from None

    def named_characters(self) -> Iterable[str]:
        return named_in_schemas(self._snapshot.load())


def _level_of_caller() -> int:
    """The `stacklevel` of the user's own line, for the function that calls this one."""
    frame, level = inspect.currentframe(), 0
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "lmfe_heal":
        frame, level = frame.f_back, level + 1
    return level
