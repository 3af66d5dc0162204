"""Where a reference leads. `referencing` finds the documents, and none is ever fetched."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DynamicAnchor, lookup_recursive_ref

from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.reading import drafts
from lmfe_heal.parsers.json_schema.reading.drafts import Draft
from lmfe_heal.parsers.json_schema.reading.faults import Fault
from lmfe_heal.parsers.limits import past_limit
from lmfe_heal.parsers.metering import running

Documents = Registry[Any] | Mapping[str, Any] | Iterable[Any] | None

Known = Mapping[tuple[int, Draft, Hashable], dict[int, Constraint]]
"""For each scope, the subschemas that need not be read again."""

RECURSIVE = ""
"""Stands for `$recursiveAnchor` among the names of dynamic anchors."""

_SEARCHED_WITHOUT_INDEX = 500


@dataclass(eq=False, repr=False)
class Scope:
    """A schema resource, as reached in one way. Subschemas mean the same wherever the scope is the same."""

    library: Library
    root: Any
    draft: Draft
    outer: Scope | None
    bindings: Hashable
    """What the dynamic anchors stand for here."""
    constraints: dict[int, Constraint]
    targets: dict[tuple[str, str], tuple[Any, Scope]] = field(default_factory=dict)

    @cached_property
    def resolver(self) -> Any:
        """Made late, as most schemas have no reference."""
        resource = (self.outer or self).draft.specification.create_resource(self.root)
        if self.outer is not None:
            return self.outer.resolver.in_subresource(resource)
        uri = resource.id() or ""
        registry = self.library.registry(self.draft).with_resource(uri, resource)
        return (registry.crawl() if self.library.is_indexed else registry).resolver(uri)

    def enter(self, schema: dict[str, Any]) -> Scope:
        """The scope of a subschema that has an identifier or names a draft."""
        if schema is self.root:
            return self
        draft = self.library.draft_of(schema, self.draft)
        identifier = schema.get(self.draft.identifier)
        hidden = draft.reference_hides_siblings and "$ref" in schema
        if draft is self.draft and (hidden or not isinstance(identifier, str) or identifier[:1] in "#"):
            return self
        return self.library.scope(schema, draft, self, self.bindings)

    def follow(self, keyword: str, reference: str) -> tuple[Any, Scope]:
        """The schema that a reference names, and its scope."""
        if (keyword, reference) not in self.targets:
            try:
                self.targets[keyword, reference] = self._look_up(keyword, reference)
            except Unresolvable:
                if reference.startswith("#"):
                    hint = "; check it against the schema's $defs and anchors"
                else:
                    hint = "; pass the document in registry=, as none is fetched"
                raise Fault(f"{reference!r} leads nowhere{hint}", keyword) from None
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                raise Fault(
                    f"{reference!r} can't be followed through a malformed schema: {error}", keyword
                ) from None
        return self.targets[keyword, reference]

    def _look_up(self, keyword: str, reference: str) -> tuple[Any, Scope]:
        library = self.library
        if not (reference == "#" or reference.startswith("#/")) or self.outer is not None:
            library.note_search()
        if keyword == "$recursiveRef":
            library.dynamic_names.add(RECURSIVE)
            found = lookup_recursive_ref(self.resolver)
        else:
            found = self.resolver.lookup(reference)
            name = reference.partition("#")[2]
            if isinstance(found.contents, dict) and found.contents.get("$dynamicAnchor") == name:
                library.dynamic_names.add(name)
        root = found.resolver.lookup("#").contents
        bindings = tuple([_binding(found.resolver, name) for name in library.bound_names])
        scope = library.scope(root, library.draft_of(root, self.draft), None, bindings)
        vars(scope).setdefault("resolver", found.resolver)
        return found.contents, scope


def _binding(resolver: Any, name: str) -> int | None:
    """Identifies the outermost schema in the dynamic scope that has this anchor."""
    if name == RECURSIVE:
        return id(lookup_recursive_ref(resolver).contents)
    outermost = None
    for uri, registry in resolver.dynamic_scope():
        try:
            anchor = registry.anchor(uri, name).value
        except Unresolvable:
            continue
        if isinstance(anchor, DynamicAnchor):
            outermost = id(anchor.resource.contents)
    return outermost


class NeedsIndexError(Exception):
    """The schema must be read again, by a library that `is_indexed`."""


@dataclass(eq=False, repr=False)
class Library:
    """The documents of one schema. `bound_names` are the dynamic anchors that scopes are told apart by."""

    _root: Any
    _documents: dict[str, Any]
    bound_names: tuple[str, ...]
    is_indexed: bool
    _known: Known

    def __post_init__(self) -> None:
        self._searches = 0
        self.dynamic_names = set(self.bound_names)
        self.scopes: dict[tuple[int, Draft, Hashable], Scope] = {}

    def scope(self, root: Any, draft: Draft, outer: Scope | None, bindings: Hashable) -> Scope:
        key = (id(root), draft, bindings)
        if key not in self.scopes:
            self.scopes[key] = Scope(self, root, draft, outer, bindings, {**self._known.get(key, {})})
        return self.scopes[key]

    def close(self) -> list[Constraint]:
        """Gives the constraints that were read, and cuts the links between the scopes and itself."""
        scopes, self.scopes = self.scopes.values(), {}
        for scope in scopes:
            scope.targets.clear()
        return [constraint for scope in scopes for constraint in scope.constraints.values()]

    def note_search(self) -> None:
        """Without an index, each reference that is not a plain pointer searches all the documents."""
        self._searches += 1
        if not self.is_indexed and self._searches * self._size > _SEARCHED_WITHOUT_INDEX:
            raise NeedsIndexError

    @cached_property
    def _size(self) -> int:
        """How many objects and arrays the documents hold."""
        limit, parts = running.job.limits.max_references, [self._root, self._documents]
        for part in parts:
            members = part.values() if isinstance(part, dict) else part
            parts += [member for member in members if isinstance(member, dict | list | tuple)]
            if len(parts) > limit:
                raise past_limit("a reference has too many subschemas to search", "max_references", limit)
        return len(parts)

    def registry(self, draft: Draft) -> Registry[Any]:
        registry: Registry[Any] = Registry(retrieve=_metaschema)  # type: ignore[call-arg]
        resources = [(uri, _resource(contents, draft)) for uri, contents in self._documents.items()]
        return registry.with_resources(resources) if resources else registry

    def uri_of(self, document: Any) -> str | None:
        return next((uri for uri, contents in self._documents.items() if contents is document), None)

    def draft_of(self, schema: Any, inherited: Draft) -> Draft:
        uri = schema.get("$schema") if isinstance(schema, dict) else None
        if not isinstance(uri, str):
            return inherited
        draft = drafts.standard_draft(uri)
        if draft is None and drafts.is_too_old(uri):
            raise Fault(
                "drafts before 4 are not read; move the schema to draft 4 or later", "$schema", schema
            )
        if draft is None and isinstance(metaschema := self._documents.get(uri.rstrip("#")), dict):
            draft = drafts.custom_draft(metaschema, schema)
        return draft or inherited


def _resource(contents: Any, inherited: Draft) -> Resource[Any]:
    uri = contents.get("$schema") if isinstance(contents, dict) else None
    return (drafts.standard_draft(str(uri)) or inherited).specification.create_resource(contents)


def _metaschema(uri: str) -> Resource[Any]:
    from jsonschema_specifications import REGISTRY  # type: ignore[import-untyped]

    resource: Resource[Any] = REGISTRY[uri]
    return resource
