"""`unevaluatedProperties` and `unevaluatedItems`, rewritten as plain logic.

Each subschema that applies to the same value evaluates some members, on condition that it applies.
So for each class of members: either they all satisfy the keyword, or one of those conditions holds.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import combinations

from lmfe_heal.parsers.json_schema.logic.constraints import ALWAYS, Constraint, Form, all_of, any_of
from lmfe_heal.parsers.json_schema.logic.objects import Rule
from lmfe_heal.parsers.json_schema.logic.schemas import Keywords, Schema, has_key, key_patterns
from lmfe_heal.parsers.json_schema.logic.values import ARRAY, OBJECT
from lmfe_heal.parsers.metering import check_alternatives

_Evaluator = tuple[Constraint, Keywords]


class Unevaluated(Constraint):
    __slots__ = ("_keywords", "_kind")

    def __init__(self, keywords: Keywords, kind: int) -> None:
        super().__init__()
        self._keywords = keywords
        self._kind = kind

    def compile(self, kind: int, positive: bool) -> Form:
        if kind != self._kind:
            return positive
        name, rest, rewrite = _BY_KIND[kind]
        evaluators = list(_evaluators(self._keywords, ALWAYS, set()))
        total = [
            when for when, own in evaluators if rest in own or (name in own and own is not self._keywords)
        ]
        return any_of([*total, all_of(rewrite(evaluators, self._keywords[name]))]).form(kind, positive)


def _evaluators(
    keywords: Keywords, when: Constraint, seen: set[tuple[Constraint, Constraint]]
) -> Iterator[_Evaluator]:
    yield when, keywords
    applied = [(ALWAYS, part) for part in (*keywords.get("references", ()), *keywords.get("allOf", ()))]
    applied += [(part, part) for part in (*keywords.get("anyOf", ()), *keywords.get("oneOf", ()))]
    applied += [(has_key(key), part) for key, part in keywords.get("dependentSchemas", {}).items()]
    if "if" in keywords:
        test = keywords["if"]
        applied += [(test, test), (test, keywords.get("then")), (~test, keywords.get("else"))]
    for condition, part in applied:
        if isinstance(part, Schema) and (when & condition, part) not in seen:
            seen.add((when & condition, part))
            check_alternatives(len(seen))
            yield from _evaluators(part.keywords, when & condition, seen)


def _subsets(size: int) -> Iterator[tuple[int, ...]]:
    check_alternatives(2**size)
    return (subset for count in range(size + 1) for subset in combinations(range(size), count))


def _properties(evaluators: list[_Evaluator], others: Constraint) -> Iterator[Constraint]:
    patterns = [(when, pattern) for when, keywords in evaluators for pattern in key_patterns(keywords)]
    names: dict[str, list[Constraint]] = {}
    for when, keywords in evaluators:
        for name in keywords.get("properties", ()):
            names.setdefault(name, []).append(when)
    for name, conditions in names.items():
        conditions += [when for when, pattern in patterns if pattern.surely.matches(name)]
        yield any_of([*conditions, Schema({"properties": {name: others}, "rules": ()})])
    certain = tuple([pattern for when, pattern in patterns if when is ALWAYS])
    doubtful = [(when, pattern) for when, pattern in patterns if when is not ALWAYS]
    for matched in _subsets(len(doubtful)):
        missing = [pattern for index, (_, pattern) in enumerate(doubtful) if index not in matched]
        rule = Rule(others, names, tuple([doubtful[index][1] for index in matched]), (*certain, *missing))
        yield any_of([*[doubtful[index][0] for index in matched], Schema({"rules": (rule,)})])


def _items(evaluators: list[_Evaluator], others: Constraint) -> Iterator[Constraint]:
    contains = [
        (when, keywords["contains"]) for when, keywords in evaluators if keywords.get("contains evaluates")
    ]
    others = any_of([others, *[item for when, item in contains if when is ALWAYS]])
    doubtful = [(when, item) for when, item in contains if when is not ALWAYS]
    prefixes = [(when, len(keywords.get("prefixItems", ()))) for when, keywords in evaluators]
    # Whatever the longest prefix that applies, the items after it must be accounted for.
    for start in sorted({0, *[size for _, size in prefixes]}):
        ways = [when for when, size in prefixes if size > start]
        for relied_on in _subsets(len(doubtful)):
            item = any_of([others, *[doubtful[index][1] for index in relied_on]])
            items = Schema({"prefixItems": (ALWAYS,) * start, "items": item})
            ways.append(all_of([*[doubtful[index][0] for index in relied_on], items]))
        yield any_of(ways)


_BY_KIND = {
    OBJECT: ("unevaluatedProperties", "additionalProperties", _properties),
    ARRAY: ("unevaluatedItems", "items", _items),
}
