"""Makes the keywords of one subschema into a constraint, whichever draft spelled them."""

from collections import Counter
from typing import Any

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.json_schema.logic import numbers, schemas
from lmfe_heal.parsers.json_schema.logic.constraints import ALWAYS, LONG_LIVED, Constraint, any_of, of_kinds
from lmfe_heal.parsers.json_schema.logic.enums import Among
from lmfe_heal.parsers.json_schema.logic.schemas import Keywords, OneOf, Schema, Unnegated
from lmfe_heal.parsers.json_schema.logic.unevaluated import Unevaluated
from lmfe_heal.parsers.json_schema.logic.values import ALL_KINDS, ARRAY, NUMBER, OBJECT, Value
from lmfe_heal.parsers.json_schema.reading.drafts import Draft
from lmfe_heal.parsers.json_schema.reading.literals import INTEGER

REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")

_SCALAR = frozenset(
    ("integer", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
) | frozenset(("minLength", "maxLength", "pattern", "format"))
_LISTINGS = ({"const"}, {"enum"})
_DIRECT = frozenset(("properties", "required", "additionalProperties", "items", "minItems", "maxItems"))

# The numbers that are not integers, and those that are.
_ANY_SPELLING = (numbers.NON_INTEGERS, numbers.INTEGERS)
_DRAFT_4 = (numbers.FLOAT_LITERALS, numbers.INTEGER_LITERALS)
_DIGITS_ONLY = (numbers.NON_INTEGERS, numbers.INTEGER_LITERALS)


def assemble(keywords: Keywords, draft: Draft, *, plain_integers: bool) -> Constraint:
    types: int = keywords.pop("type", ALL_KINDS)
    if plain_integers and _lists_only_integers(keywords) and types & NUMBER:
        types ^= NUMBER | INTEGER
    if types & INTEGER:
        if not types & NUMBER:
            whole = _ANY_SPELLING if draft.has_whole_floats else _DRAFT_4
            keywords["integer"] = _DIGITS_ONLY if plain_integers else whole
        types = types & ALL_KINDS | NUMBER
    if not keywords:
        return of_kinds(types)
    if type(keywords.get("items")) is not tuple and _DIRECT.issuperset(keywords):
        return Schema(keywords, types)
    _modernise(keywords, draft)
    if _SCALAR.issuperset(keywords):
        return _shared(types, tuple(keywords.items()))
    schema = Schema(keywords, types)
    schema.also = tuple(_conditions(keywords, draft))
    return schema


def _lists_only_integers(keywords: Keywords) -> bool:
    listed = keywords.get("enum") or keywords.get("const", ())
    return any(type(value) is int for value in listed) and not any(type(value) is float for value in listed)


@shared_cache(1024)
def _shared(types: int, keywords: tuple[tuple[str, Any], ...]) -> Constraint:
    """The same few string and number schemas turn up everywhere, so they are worked out once."""
    schema = Schema(dict(keywords), types)
    schema.serial -= LONG_LIVED  # It outlives any one parser, so it must not keep their conjunctions.
    return schema


def _modernise(keywords: Keywords, draft: Draft) -> None:
    for inclusive, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(keywords.get(exclusive), bool) and keywords.pop(exclusive) and inclusive in keywords:
            keywords[exclusive] = keywords.pop(inclusive)
    after_list = keywords.pop("additionalItems", None)
    if type(keywords.get("items")) is tuple:
        listed, prefix = keywords.pop("items"), keywords.get("prefixItems", ())
        listed += (after_list or ALWAYS,) * (len(prefix) - len(listed))
        shared = [a & b for a, b in zip(listed, prefix, strict=False)]
        keywords["prefixItems"] = (*shared, *listed[len(prefix) :])
        if after_list is not None:
            keywords["items"] = after_list
    if "contains" in keywords:
        keywords["contains evaluates"] = draft.contains_evaluates


def _dependency(key: str, needed: Constraint | frozenset[str]) -> Constraint:
    then = Schema({"required": needed}) if isinstance(needed, frozenset) else needed
    return schemas.conditional(schemas.has_key(key), then, ALWAYS)


def _as_enum(branches: tuple[Constraint, ...], *, once: bool) -> list[Constraint]:
    """A long enum is often written as a branch for each value, so that each can have a title."""
    uses: Counter[Value] = Counter()
    typings = set()
    for branch in branches:
        if not isinstance(branch, Schema) or branch.keywords.keys() - {"integer"} not in _LISTINGS:
            return []
        uses.update(dict.fromkeys(branch.keywords.get("const") or branch.keywords["enum"]).keys())
        typings.add((branch.types, branch.keywords.get("integer")))
    if len(typings) != 1:
        return []
    types, integer = typings.pop()
    values = [value for value, count in uses.items() if count == 1 or not once]
    return [Schema({"integer": integer} if integer else {}, types), Among(values)]


def _conditions(keywords: Keywords, draft: Draft) -> list[Constraint]:
    found: list[Constraint] = []
    for name, value in keywords.items():
        if name in ("enum", "const"):
            found.append(Among(value))
        elif name == "allOf":
            found += value
        elif name in ("anyOf", "oneOf") and (listed := _as_enum(value, once=name == "oneOf")):
            found += listed
        elif name == "anyOf":
            found.append(any_of(value))
        elif name == "oneOf":
            found.append(OneOf(value))
        elif name == "not":
            found.append(~value)
        elif name == "if":
            then, otherwise = keywords.get("then", ALWAYS), keywords.get("else", ALWAYS)
            found.append(schemas.conditional(value, then, otherwise))
        elif name == "dependencies" and not draft.has_dependencies:
            found += [Unnegated(_dependency(*pair)) for pair in value.items()]
        elif name in ("dependentRequired", "dependentSchemas", "dependencies"):
            found += [_dependency(*pair) for pair in value.items()]
        elif name in ("unevaluatedProperties", "unevaluatedItems"):
            found.append(Unevaluated(keywords, ARRAY if name == "unevaluatedItems" else OBJECT))
    return found
