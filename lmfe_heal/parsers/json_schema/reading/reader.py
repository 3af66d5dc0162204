"""One quick pass over a schema: it checks each keyword, follows each reference, and compiles nothing."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

from lmfe_heal.errors import PatternError, SchemaError, SchemaWarning
from lmfe_heal.parsers.json_schema.formats import format_named, pydantic_format
from lmfe_heal.parsers.json_schema.logic.constraints import ALWAYS, NEVER, Constraint, of_kinds
from lmfe_heal.parsers.json_schema.logic.schemas import Keywords, Schema
from lmfe_heal.parsers.json_schema.logic.values import NULL, OBJECT
from lmfe_heal.parsers.json_schema.quotes.source import Source
from lmfe_heal.parsers.json_schema.reading import drafts, literals, openapi
from lmfe_heal.parsers.json_schema.reading.assembly import REFERENCES, assemble
from lmfe_heal.parsers.json_schema.reading.faults import Fault, escape, pointer_to
from lmfe_heal.parsers.json_schema.reading.mistakes import PROSE, QUIET, is_schema, mistakes_in
from lmfe_heal.parsers.json_schema.reading.references import Known, Library, NeedsIndexError, Scope
from lmfe_heal.parsers.limits import past_limit
from lmfe_heal.parsers.metering import check_time, running
from lmfe_heal.parsers.regex.schema_pattern import SchemaPattern, schema_pattern

_MOST_WARNINGS = 20
_LEFT_BY_PYDANTIC = ("gt", "ge", "lt", "le", "multiple_of", "min_length", "max_length")
"""It leaves these in a schema where they follow a validator. They are enforced all the same."""


class Rules(NamedTuple):
    """How a schema is to be read."""

    check_formats: bool
    for_pydantic: bool
    is_openapi: bool


class Reading(NamedTuple):
    root: Constraint
    library: Library
    warnings: list[SchemaWarning]
    quotes: list[Constraint]


def read_schema(
    document: Any,
    documents: dict[str, Any],
    rules: Rules,
    source: Source | None = None,
    known: Known = MappingProxyType({}),
) -> Reading:
    """Raises `SchemaError` for a schema that is malformed, can't be enforced, or has no valid instance.

    With no `source`, a quote is any string that is not empty.
    """
    bound_names: tuple[str, ...] = ()
    is_indexed = False
    while True:
        library = Library(document, documents, bound_names, is_indexed, known)
        reader = _Reader(library, rules, source)
        try:
            root = reader.read_document(document)
            # Only now is it known which dynamic anchors make one subschema mean several things.
            if len(library.dynamic_names) > len(bound_names):
                bound_names = tuple(sorted(library.dynamic_names))
            elif root.is_satisfiable():
                faults = islice(reader.mistakes(document), _MOST_WARNINGS)
                errors = [_error(fault, document, library) for fault in faults]
                warnings = [SchemaWarning(error.reason, error.pointer, error.keyword) for error in errors]
                return Reading(root, library, warnings, reader.quotes)
            else:
                raise reader.locate_emptiness(root, document)
        except NeedsIndexError:
            is_indexed = True
        except Fault as fault:
            raise _error(fault, document, library) from None


def _error(fault: Fault, document: Any, library: Library) -> SchemaError:
    identity = fault.schema if isinstance(fault.schema, int) else id(fault.schema)
    reason, pointer = fault.reason, pointer_to(document, identity)
    for scope in library.scopes.values():
        if pointer is None and (pointer := pointer_to(scope.root, identity)) is not None:
            reason += f" (in the document {library.uri_of(scope.root) or 'from the registry'})"
    segments = [segment for segment in (fault.keyword, fault.member) if segment is not None]
    below = "".join([f"/{escape(segment)}" for segment in segments])
    return SchemaError(reason, pointer=(pointer or "") + below, keyword=fault.keyword)


class _Reader:
    def __init__(self, library: Library, rules: Rules, source: Source | None) -> None:
        self.library = library
        self.quotes: list[Constraint] = []
        self._source = source
        self._check_formats, self._for_pydantic, self._is_openapi = rules
        self._unknown: list[tuple[dict[str, Any], list[Any]]] = []
        """The subschemas that have keys which are neither keywords nor annotations, and those keys."""
        self._referring: list[tuple[Schema, dict[str, Any], Scope]] = []
        self._limits = running.job.limits
        self._depth = self._parts = 0

    def read_document(self, document: Any) -> Constraint:
        _refuse_tool_definition(document)
        library = self.library
        draft = drafts.PYDANTIC if self._for_pydantic else library.draft_of(document, drafts.DEFAULT)
        scope = library.scope(document, draft, None, (None,) * len(library.bound_names))
        root = self.schema(document, scope)
        # References wait in a list that grows as it is read, so a long chain of them needs no deep stack.
        for count, (constraint, schema, scope) in enumerate(self._referring):
            check_time()
            if count == self._limits.max_references:
                raise past_limit("the schema has too many references", "max_references", count)
            try:
                names = [name for name in REFERENCES if name in constraint.keywords]
                targets = [self._target(name, constraint.keywords[name], scope) for name in names]
            except Fault as fault:
                fault.schema = fault.schema or schema
                raise
            constraint.keywords["references"] = targets
            constraint.also = (*targets, *constraint.also)
        if self._referring:
            self._refuse_loops()
        return root

    def _target(self, keyword: str, reference: str, scope: Scope) -> Constraint:
        schema, scope = scope.follow(keyword, reference)
        if not isinstance(schema, dict | bool):
            raise Fault(f"{reference!r} leads to something that is not a schema", keyword)
        return self.schema(schema, scope)

    def schema(self, schema: Any, scope: Scope) -> Constraint:
        if not isinstance(schema, dict):
            if isinstance(schema, bool):
                return ALWAYS if schema else NEVER
            raise literals.unexpected(schema, "a schema, which is an object, true or false")
        if scope.draft.identifier in schema or "$schema" in schema:
            scope = scope.enter(schema)
        constraint = scope.constraints.get(id(schema))
        if constraint is None:
            constraint = scope.constraints[id(schema)] = self._read(schema, scope)
        return constraint

    def _read(self, schema: dict[str, Any], scope: Scope) -> Constraint:
        draft, keywords = scope.draft, {}
        plain, nested = _readers(draft)
        spelled, unknown = openapi.respelled(schema) if self._is_openapi else schema, None
        is_nullable = False
        hidden = draft.reference_hides_siblings and "$ref" in spelled
        for name, value in _beside_reference(spelled) if hidden else spelled.items():
            try:
                if name in plain:
                    if name in _LISTS:
                        self._count(value)
                    keywords[name] = plain[name](value)
                elif name in nested:
                    self._descend(value)
                    if (found := nested[name](self, value, scope)) is not None:
                        keywords[name] = found
                    self._depth -= 1
                elif name == "nullable" and self._is_openapi:
                    is_nullable = literals.flag(value)
                elif not (type(value) is str and name in PROSE) and name not in QUIET:
                    if unknown is None:
                        self._unknown.append((schema, unknown := []))
                    unknown.append(name)
            except Fault as fault:
                if name == drafts.REFUSED:
                    fault.schema = schema
                elif fault.schema is None:
                    fault.place(schema, name, value)
                    if (name in plain or name in ("format", "pattern")) and is_schema(value):
                        fault.reason += '; if this is a field, it belongs under "properties"'
                raise
        if is_quote := keywords.pop(drafts.QUOTE, False):
            keywords["source"] = self._source
        constraint = assemble(keywords, draft, plain_integers=self._for_pydantic)
        if is_quote:
            self.quotes.append(constraint)
        if not keywords.keys().isdisjoint(REFERENCES) and isinstance(constraint, Schema):
            self._referring.append((constraint, schema, scope))
        if is_nullable:
            return assemble({"anyOf": (constraint, of_kinds(NULL))}, draft, plain_integers=False)
        return constraint

    def mistakes(self, document: Any) -> Iterator[Fault]:
        """Those that deserve a warning. A key may hold what a reference leads to, so this comes last."""
        scopes = self.library.scopes.values()
        for schema, names in self._unknown:
            check_time()
            if self._for_pydantic:
                names = [name for name in names if name not in _LEFT_BY_PYDANTIC]
            if self._referring:
                names = [n for n in names if not any(id(schema.get(n)) in s.constraints for s in scopes)]
            spelled = openapi.respelled(schema) if self._is_openapi else schema
            try:
                for name, reason in mistakes_in(spelled, names, is_root=schema is document):
                    yield Fault(reason, name, schema)
            except Fault as fault:
                fault.schema = schema
                raise

    def _descend(self, value: Any) -> None:
        self._depth += 1
        if self._depth >= (limit := self._limits.max_schema_depth):
            raise past_limit("the schema is nested too deeply", "max_schema_depth", limit)
        self._count(value)
        check_time()

    def _count(self, value: Any) -> None:
        self._parts += len(value) if isinstance(value, (dict, list, tuple)) else 1
        if self._parts > (limit := self._limits.max_schema_parts):
            what = "the schema has too many subschemas, keys and enum values"
            raise past_limit(what, "max_schema_parts", limit)

    def schemas(self, value: Any, scope: Scope) -> tuple[Constraint, ...]:
        return tuple([self.schema(part, scope) for part in literals.listed(value)])

    def schema_or_schemas(self, value: Any, scope: Scope) -> Constraint | tuple[Constraint, ...]:
        return self.schemas(value, scope) if isinstance(value, list | tuple) else self.schema(value, scope)

    def schemas_by_key(self, value: Any, scope: Scope) -> dict[str, Constraint]:
        return {key: self.schema(part, scope) for key, part in literals.mapping(value).items()}

    def schemas_by_pattern(self, value: Any, scope: Scope) -> list[tuple[SchemaPattern, Constraint]]:
        return [(self.pattern(key, scope), part) for key, part in self.schemas_by_key(value, scope).items()]

    def dependencies(self, value: Any, scope: Scope) -> dict[str, Constraint | frozenset[str]]:
        return {
            key: literals.names(part) if isinstance(part, list | tuple) else self.schema(part, scope)
            for key, part in literals.mapping(value).items()
        }

    def pattern(self, value: Any, scope: Scope) -> SchemaPattern:
        try:
            return schema_pattern(literals.text(value), for_pydantic=self._for_pydantic)
        except PatternError as error:
            raise Fault(str(error)) from None

    def format(self, value: Any, scope: Scope) -> SchemaPattern | None:
        named = pydantic_format if self._for_pydantic else format_named
        return named(literals.text(value)) if self._check_formats else None

    def _refuse_loops(self) -> None:
        graph: dict[Schema, list[Schema]] = {}
        pending = [constraint for constraint, _, _ in self._referring]
        while pending:
            constraint = pending.pop()
            if constraint not in graph:
                parts = _applied_in_place(constraint.keywords)
                graph[constraint] = [part for part in parts if isinstance(part, Schema) and part.also]
                pending += graph[constraint]
        try:
            TopologicalSorter({constraint: parts for constraint, parts in graph.items() if parts}).prepare()
        except CycleError as error:
            schema = next(schema for constraint, schema, _ in self._referring if constraint in error.args[1])
            reason = "this reference leads back to itself without going into a member; remove it"
            raise Fault(reason, next((name for name in REFERENCES if name in schema), None), schema) from None

    def locate_emptiness(self, constraint: Constraint, document: Any) -> Fault:
        """Follows what is required down to the innermost subschema that nothing satisfies."""
        scopes = self.library.scopes.values()
        origins = {found: identity for scope in scopes for identity, found in scope.constraints.items()}
        path = [constraint]
        while isinstance(schema := path[-1], Schema):
            keywords = schema.keywords
            needed = [*keywords.get("references", ()), *keywords.get("allOf", ())]
            if schema.types == OBJECT:
                required = keywords.get("required", ())
                needed += [part for key, part in keywords.get("properties", {}).items() if key in required]
            empty = [
                part for part in needed if part in origins and part not in path and not part.is_satisfiable()
            ]
            if not empty:
                break
            path.append(empty[0])
        reason = (
            "no value that can be written satisfies this schema; look for keywords that contradict each other"
        )
        if self._source is not None:  # It had a value before the source was known.
            reason = (
                "the source has no text that can be quoted here; if that may happen, make the field optional"
            )
        return Fault(reason, None, origins[path[-1]] if len(path) > 1 else document)


def _beside_reference(schema: dict[str, Any]) -> list[tuple[str, Any]]:
    """What counts in the drafts that ignore the siblings of `$ref`."""
    return [(name, schema[name]) for name in ("$ref", "nullable", drafts.QUOTE) if name in schema]


def _refuse_tool_definition(document: Any) -> None:
    """Read as a schema it has no keyword, so it would silently allow anything."""
    if isinstance(document, dict) and isinstance(document.get("name"), str):
        for key in ("parameters", "input_schema", "inputSchema", "parametersJsonSchema", "args_schema"):
            if isinstance(document.get(key), dict) and drafts.DEFAULT.keywords.isdisjoint(document):
                raise Fault(
                    f'this is a tool\'s definition; pass its "{key}", which is the schema', key, document
                )


def _applied_in_place(keywords: Keywords) -> list[Constraint]:
    parts = [part for name in ("references", "allOf", "anyOf", "oneOf") for part in keywords.get(name, ())]
    parts += [keywords[name] for name in ("not", "if", "then", "else") if name in keywords]
    return parts + [
        part for name in ("dependentSchemas", "dependencies") for part in keywords.get(name, {}).values()
    ]


_PLAIN: dict[str, Callable[[Any], Any]] = {
    "type": lambda value: (type(value) is str and literals.TYPES.get(value)) or literals.types(value),
    "enum": literals.constants,
    "const": lambda value: (literals.constant(value),),
    drafts.REFUSED: literals.refusal,
    "multipleOf": literals.step,
    "uniqueItems": literals.flag,
    **dict.fromkeys((drafts.QUOTE, drafts.DECIMAL), literals.flag),
    "required": literals.names,
    "dependentRequired": literals.names_by_key,
    **dict.fromkeys(REFERENCES, literals.text),
    **dict.fromkeys(("minimum", "maximum"), literals.number),
    **dict.fromkeys(("exclusiveMinimum", "exclusiveMaximum"), literals.bound_or_flag),
    **{
        end + what: literals.count
        for end in ("min", "max")
        for what in ("Length", "Items", "Contains", "Properties")
    },
}

_NESTED: dict[str, Callable[[_Reader, Any, Scope], Any]] = {
    "items": _Reader.schema_or_schemas,
    "patternProperties": _Reader.schemas_by_pattern,
    "dependencies": _Reader.dependencies,
    "pattern": _Reader.pattern,
    "format": _Reader.format,
    **dict.fromkeys(("properties", "dependentSchemas"), _Reader.schemas_by_key),
    **dict.fromkeys(("allOf", "anyOf", "oneOf", "prefixItems"), _Reader.schemas),
    **dict.fromkeys(("not", "if", "then", "else", "contains", "propertyNames"), _Reader.schema),
    **{
        what + kind: _Reader.schema
        for what in ("additional", "unevaluated")
        for kind in ("Items", "Properties")
    },
}


_LISTS = frozenset(("enum", "required", "dependentRequired"))


@lru_cache(maxsize=16)
def _readers(draft: drafts.Draft) -> tuple[dict[str, Callable[[Any], Any]], dict[str, Callable[..., Any]]]:
    return (
        {name: read for name, read in _PLAIN.items() if name in draft.keywords},
        {name: read for name, read in _NESTED.items() if name in draft.keywords},
    )
