"""The recognizer of a JSON schema."""

import inspect
import json
import warnings
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

from lmfe_heal.errors import SchemaWarning, UsageError
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.json_schema.logic.graph import Graph
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, OBJECT
from lmfe_heal.parsers.json_schema.reading.reader import Rules, read_schema
from lmfe_heal.parsers.json_schema.reading.references import Documents
from lmfe_heal.parsers.json_schema.reading.snapshot import Snapshot
from lmfe_heal.parsers.json_schema.reading.sources import document_of, documents_by_uri, unwrapped
from lmfe_heal.parsers.json_schema.states import document
from lmfe_heal.parsers.json_schema.states.style import Style
from lmfe_heal.parsers.limits import Limits, checked_limits
from lmfe_heal.parsers.metering import check_time, nesting_error
from lmfe_heal.parsers.named_characters import named_in_schemas
from lmfe_heal.parsers.recognizer import Recognizer

_CONSTRAINT_SIZE = 700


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
        limits: Limits | None = None,
    ) -> None:
        if key_order not in ("any", "declared"):
            raise UsageError(f'key_order must be "any" or "declared", not {key_order!r}')
        if type(max_whitespace) is not int or max_whitespace < 0:
            raise UsageError(f"max_whitespace must be a whole number, zero or more, not {max_whitespace!r}")
        if dialect not in (None, "openapi"):
            raise UsageError(f'dialect must be "openapi" or None, not {dialect!r:.80}')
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
        graph = self._read(document, documents)
        self._only_graph = None if self._snapshot.is_a_copy else graph

    def _read(self, document: Any, documents: dict[str, Any]) -> Graph:
        root, library, self.warnings = read_schema(document, documents, self.rules)
        graph = Graph(root, library.close())
        return self.tables.keep(self.tables.others, Graph, graph, _CONSTRAINT_SIZE * len(graph.members))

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
