"""The places where a parser offers fewer values than its schema allows, or where the schema says nothing."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lmfe_heal.errors import LimitError
from lmfe_heal.parsers.json_schema.logic.branches import MAX_CASES
from lmfe_heal.parsers.json_schema.logic.constraints import Constraint
from lmfe_heal.parsers.json_schema.logic.key_regions import MAX_REGIONS
from lmfe_heal.parsers.json_schema.logic.schemas import Keywords, Schema
from lmfe_heal.parsers.json_schema.reading.drafts import DEFAULT, QUOTE, Draft
from lmfe_heal.parsers.json_schema.reading.faults import escape
from lmfe_heal.parsers.json_schema.reading.openapi import respelled
from lmfe_heal.parsers.json_schema.reading.reader import read_schema
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.regex.schema_pattern import SchemaPattern

_INVITATIONS = ("additionalProperties", "unevaluatedProperties", "propertyNames")


class Note(NamedTuple):
    pointer: str
    reason: str
    narrows: bool = True
    """If not, it is about a keyword that constrains nothing."""


def notes_on(parser: JsonRecognizer) -> list[Note]:
    """In the order of the schema's own document. Limits on spelling are left out: they hold everywhere."""
    is_python_type, options = parser.adapter is not None, parser.arguments
    document = parser.document
    library = within(parser.limits, read_schema, document, options["registry"], parser.rules).library
    read = {
        identity: (constraint, scope.draft)
        for scope in library.scopes.values()
        for identity, constraint in scope.constraints.items()
    }
    negated = _negated([constraint for constraint, _ in read.values()])
    notes = [Note("", "a Python type is offered only as pydantic dumps it")] if is_python_type else []
    for pointer, schema in _objects_in(document):
        if id(schema) in read:
            constraint, draft = read.pop(id(schema))
            if parser.rules.is_openapi and (schema := respelled(schema)).get("nullable") is True:
                constraint = _keywords(constraint)["anyOf"][0]
            keywords = _keywords(constraint)
            found = _narrowed(schema, keywords, draft, constraint in negated, options["undeclared_keys"])
            notes += [Note(f"{pointer}/{below}", reason) for below, reason in found]
            notes += [
                Note(f"{pointer}/{name}", why, False) for name, why in _ignored(schema, keywords, draft)
            ]
    return notes + [Note(warning.pointer, warning.reason, False) for warning in parser.warnings]


def _objects_in(document: Any) -> Iterator[tuple[str, dict[str, Any]]]:
    pending, seen = [("", document)], set()
    while pending:
        pointer, part = pending.pop()
        if isinstance(part, dict | list | tuple) and id(part) not in seen:
            seen.add(id(part))
            if isinstance(part, dict):
                yield pointer, part
            members = list(part.items() if isinstance(part, dict) else enumerate(part))
            pending += [(f"{pointer}/{escape(key)}", member) for key, member in reversed(members)]


def _keywords(constraint: Constraint) -> Keywords:
    return constraint.keywords if isinstance(constraint, Schema) else {}


def _negated(constraints: Iterable[Constraint]) -> set[Constraint]:
    """The subschemas that may have to fail, with all that is in them."""
    pending: list[Any] = []
    for keywords in map(_keywords, constraints):
        pending += [keywords.get(name) for name in ("not", "if", "oneOf")]
        pending.append("maxContains" in keywords and keywords.get("contains"))
    found: set[Constraint] = set()
    while pending:
        part = pending.pop()
        if isinstance(part, Schema) and part not in found:
            found.add(part)
            pending += part.keywords.values()
        elif isinstance(part, dict | list | tuple):
            pending += part.values() if isinstance(part, dict) else part
    return found


def _narrowed(
    schema: dict[str, Any], keywords: Keywords, draft: Draft, is_negated: bool, undeclared_keys: bool
) -> Iterator[tuple[str, str]]:
    if "properties" in keywords and not undeclared_keys and keywords.keys().isdisjoint(_INVITATIONS):
        yield "properties", "keys that the schema does not name are not offered, without undeclared_keys"
    if "pattern" in keywords and (reason := _disagreement(keywords["pattern"])):
        yield "pattern", reason
    if "format" in keywords and _disagreement(keywords["format"]):
        yield "format", "only strings that both the standard and the common checkers accept are offered"
    patterns = keywords.get("patternProperties", ())
    for source, (pattern, _) in zip(schema["patternProperties"] if patterns else (), patterns, strict=True):
        if reason := _disagreement(pattern):
            yield f"patternProperties/{escape(source)}", reason
    if 2 ** len(patterns) > MAX_REGIONS:
        yield "patternProperties", f"overlaps between the patterns past {MAX_REGIONS} are not counted on"
    if 2 ** sum("if" in _keywords(part) for part in keywords.get("allOf", ())) > MAX_CASES:
        reason = f"if the conditions split one member into over {MAX_CASES} cases, the rest are left out"
        yield "allOf", reason
    if is_negated and keywords.get("uniqueItems"):
        yield "uniqueItems", "where this must fail, an array has to be able to repeat its first free item"
    if is_negated and "integer" in keywords:
        yield "type", "where this must fail, a number has at most 15 significant digits"
    if is_negated and "dependencies" in keywords and not draft.has_dependencies:
        yield "dependencies", "validators differ on it in this draft, so it is never counted on to fail"


def _disagreement(pattern: SchemaPattern) -> str | None:
    reason = "strings on which ECMA-262 and Python's re differ are left out"
    try:
        example = next((pattern.maybe & ~pattern.surely).words(), None)
    except LimitError:
        return f"any {reason}"
    return None if example is None else f"{reason}, such as {json.dumps(example[:60])}"


def _ignored(schema: dict[str, Any], keywords: Keywords, draft: Draft) -> Iterator[tuple[str, str]]:
    is_hidden = draft.reference_hides_siblings and "$ref" in schema
    for name in schema:
        if name not in DEFAULT.keywords or name in ("$ref", QUOTE):
            continue
        if name not in draft.keywords:
            yield name, "the schema's draft does not have this keyword"
        elif is_hidden:
            yield name, "this draft ignores whatever stands beside $ref"
        elif name == "format" and name not in keywords:
            yield name, f"the format {schema[name]!r} is only an annotation"
