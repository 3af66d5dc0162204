"""Which keywords each draft of JSON Schema has."""

# mypy does not see the constructors of `referencing`'s classes.
# mypy: disable-error-code="call-arg"

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from referencing import Anchor, Resource, Specification
from referencing import jsonschema as specifications

from lmfe_heal.parsers.json_schema.reading.faults import Fault


@dataclass(frozen=True, eq=False)
class Draft:
    keywords: frozenset[str]
    """Those that constrain a value."""
    specification: Specification[Any]
    identifier: str = "$id"
    reference_hides_siblings: bool = False
    has_whole_floats: bool = True
    """Whether 1.0 is an integer."""
    contains_evaluates: bool = False
    has_dependencies: bool = True


QUOTE = "x-quote"
"""Our own keyword, in every draft: a string must stand in the source."""

_ASSERTIONS = frozenset(
    "type enum const multipleOf minimum maximum exclusiveMinimum exclusiveMaximum minLength maxLength "  # noqa: SIM905
    "pattern minItems maxItems uniqueItems minContains maxContains minProperties maxProperties required "
    "dependentRequired".split()
)
_KEYWORDS_4 = (_ASSERTIONS - {"const", "minContains", "maxContains", "dependentRequired"}) | {
    *("$ref", "allOf", "anyOf", "oneOf", "not", "format", "items", "additionalItems"),
    *("properties", "patternProperties", "additionalProperties", "dependencies", QUOTE),
}
_KEYWORDS_6 = _KEYWORDS_4 | {"const", "contains", "propertyNames"}
_KEYWORDS_7 = _KEYWORDS_6 | {"if", "then", "else"}
_KEYWORDS_NEW = _KEYWORDS_7 | _ASSERTIONS | {"dependentSchemas", "unevaluatedItems", "unevaluatedProperties"}


def _mixed_id(contents: Any) -> str | None:
    identifier = contents.get("$id") if isinstance(contents, dict) else None
    return identifier if isinstance(identifier, str) and not identifier.startswith("#") else None


def _mixed_subschemas(contents: Any) -> Iterator[Any]:
    if isinstance(contents, dict):
        older = specifications.DRAFT201909.subresources_of(contents)
        others = (*contents.get("prefixItems", ()), *contents.get("dependencies", {}).values())
        yield from (part for part in (*older, *others) if isinstance(part, dict))


def _mixed_anchors(specification: Specification[Any], contents: Any) -> Iterator[Any]:
    if isinstance(contents, dict):
        resource = specification.create_resource(contents)
        if "$anchor" in contents:
            yield Anchor(contents["$anchor"], resource)
        if "$dynamicAnchor" in contents:
            yield specifications.DynamicAnchor(contents["$dynamicAnchor"], resource)
        for name in ("$id", "id"):
            if isinstance(contents.get(name), str) and contents[name].startswith("#"):
                yield Anchor(contents[name][1:], resource)


def _enter_mixed(segments: Sequence[int | str], resolver: Any, subresource: Resource[Any]) -> Any:
    return resolver.in_subresource(subresource)


_MIXED = Specification(
    name="2020-12 with older spellings",
    id_of=_mixed_id,
    subresources_of=_mixed_subschemas,
    anchors_in=_mixed_anchors,
    maybe_in_subresource=_enter_mixed,
)


def _older(standard: Specification[Any]) -> Specification[Any]:
    """As in `referencing`, but it copes with `additionalProperties: false` and mixed `dependencies`."""

    def subschemas(contents: Any) -> Iterator[Any]:
        if isinstance(contents, dict):
            others = standard.subresources_of({**contents, "dependencies": {}})
            parts = (*others, *contents.get("dependencies", {}).values())
            yield from (part for part in parts if isinstance(part, dict))

    return Specification(
        name=standard.name,
        id_of=lambda contents: standard.id_of(contents) if isinstance(contents, dict) else None,
        subresources_of=subschemas,
        anchors_in=lambda _, contents: standard.anchors_in(contents),
        maybe_in_subresource=standard.maybe_in_subresource,
    )


DEFAULT = Draft(
    _KEYWORDS_NEW | {"prefixItems", "$dynamicRef", "$recursiveRef"}, _MIXED, contains_evaluates=True
)

REFUSED = "x-unenforceable"
"""Marks the part of a Python type that can't be enforced. Its value is the reason."""

DECIMAL = "x-decimal"
"""Marks a `Decimal` in a Python type. It constrains nothing."""

PYDANTIC = replace(DEFAULT, keywords=DEFAULT.keywords | {REFUSED, DECIMAL})

_BY_URI = {
    "json-schema.org/draft-04/schema": Draft(
        _KEYWORDS_4,
        _older(specifications.DRAFT4),
        "id",
        reference_hides_siblings=True,
        has_whole_floats=False,
    ),
    "json-schema.org/draft-06/schema": Draft(
        _KEYWORDS_6, _older(specifications.DRAFT6), reference_hides_siblings=True
    ),
    "json-schema.org/draft-07/schema": Draft(
        _KEYWORDS_7, _older(specifications.DRAFT7), reference_hides_siblings=True
    ),
    "json-schema.org/draft/2019-09/schema": Draft(
        _KEYWORDS_NEW | {"$recursiveRef"}, specifications.DRAFT201909, has_dependencies=False
    ),
    "json-schema.org/draft/2020-12/schema": replace(
        DEFAULT, keywords=DEFAULT.keywords - {"$recursiveRef"}, has_dependencies=False
    ),
}


def standard_draft(uri: str) -> Draft | None:
    return _BY_URI.get(uri.partition("://")[2].rstrip("#"))


def is_too_old(uri: str) -> bool:
    return any(f"json-schema.org/draft-0{number}/" in uri for number in range(4))


def custom_draft(metaschema: dict[str, Any], schema: Any) -> Draft:
    """A metaschema may leave the assertions out of the draft that it builds on."""
    base = standard_draft(str(metaschema.get("$schema"))) or DEFAULT
    vocabularies = metaschema.get("$vocabulary")
    if not isinstance(vocabularies, dict):
        return base
    for uri, is_required in vocabularies.items():
        if is_required and "json-schema.org/draft/" not in str(uri):
            reason = f"the metaschema requires the vocabulary {uri}, which is unknown; name a standard draft"
            raise Fault(reason, "$schema", schema)
    if any(str(uri).endswith("/vocab/validation") for uri in vocabularies):
        return base
    return replace(base, keywords=base.keywords - _ASSERTIONS)
