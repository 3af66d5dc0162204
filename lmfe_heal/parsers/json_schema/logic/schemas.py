"""One schema object as a constraint: the meaning of each keyword, and of its negation."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate, islice
from typing import Any

from lmfe_heal.parsers.json_schema.logic import numbers
from lmfe_heal.parsers.json_schema.logic.arrays import ArrayShape, Counter
from lmfe_heal.parsers.json_schema.logic.constraints import (
    ALWAYS,
    NEVER,
    Constraint,
    Form,
    any_of,
    join,
    meet,
)
from lmfe_heal.parsers.json_schema.logic.formulas import Formula
from lmfe_heal.parsers.json_schema.logic.key_regions import KeyPattern
from lmfe_heal.parsers.json_schema.logic.objects import ObjectShape, Rule, having, lacking
from lmfe_heal.parsers.json_schema.logic.strings import Strings, TextShape
from lmfe_heal.parsers.json_schema.logic.tags import are_tagged_apart
from lmfe_heal.parsers.json_schema.logic.values import (
    ALL_KINDS,
    ARRAY,
    NOTHING_WRITTEN,
    NUMBER,
    OBJECT,
    STRING,
)
from lmfe_heal.parsers.metering import check_alternatives
from lmfe_heal.parsers.regex.language import ANY, EMPTY

Keywords = dict[str, Any]
"""A schema's keywords in the spelling of draft 2020-12, with constraints in place of subschemas."""

_CONJOINED_SEARCHED = 8
_EVERY_KEY = KeyPattern(ANY, ANY)
_BOUNDS = {
    "minimum": (numbers.above, numbers.below, False),
    "exclusiveMinimum": (numbers.above, numbers.below, True),
    "maximum": (numbers.below, numbers.above, False),
    "exclusiveMaximum": (numbers.below, numbers.above, True),
}


class Schema(Constraint):
    """`types` are the kinds that `type` allows. `also` holds what must be true of the same value besides
    `keywords`: the target of a reference, an enum, and the logical keywords."""

    __slots__ = ("also", "keywords", "types")

    def __init__(self, keywords: Keywords, types: int = ALL_KINDS) -> None:
        super().__init__()
        self.keywords = keywords
        self.types = types
        self.also: tuple[Constraint, ...] = ()

    def unlink(self) -> list[Constraint]:
        also, self.also = self.also, ()
        self.keywords.clear()
        return [*super().unlink(), *also]

    def possible_kinds(self) -> int:
        if not self.also:
            return self.types
        kinds: int | None = self.derived.get("possible kinds")
        if kinds is None:
            kinds = self.types
            for constraint in self.also:
                kinds &= constraint.possible_kinds()
            self.derived["possible kinds"] = kinds
        return kinds

    def conjoined_keywords(self) -> list[Keywords]:
        found = [self]
        for schema in islice(found, _CONJOINED_SEARCHED):
            found += [part for part in schema.also if isinstance(part, Schema)]
        return [schema.keywords for schema in found[:_CONJOINED_SEARCHED]]

    def compile(self, kind: int, positive: bool) -> Form:
        if not kind & self.types:
            return not positive
        own = _FORMS[kind][positive](self.keywords) if kind in _FORMS else []
        if not self.also and len(own) == 1:
            return own[0] or False
        forms = [
            *[form or False for form in own],
            *[constraint.form(kind, positive) for constraint in self.also],
        ]
        return (meet if positive else join)(kind, forms)


class OneOf(Constraint):
    __slots__ = ("branches",)

    def __init__(self, branches: list[Constraint]) -> None:
        super().__init__()
        self.branches = branches

    def possible_kinds(self) -> int:
        return any_of(self.branches).possible_kinds()

    def compile(self, kind: int, positive: bool) -> Form:
        branches = [branch for branch in self.branches if branch.possible_kinds() & kind]
        if len(branches) < 2 or (kind == OBJECT and are_tagged_apart(branches)):
            return any_of(branches).form(kind, positive)
        holds = [branch.form(kind) for branch in branches]
        fails = [branch.form(kind, False) for branch in branches]
        if positive:
            before = accumulate(fails, lambda a, b: meet(kind, (a, b)), initial=True)
            after = list(accumulate(reversed(fails[1:]), lambda a, b: meet(kind, (b, a)), initial=True))
            return join(
                kind, [meet(kind, forms) for forms in zip(holds, before, reversed(after), strict=False)]
            )
        later = list(accumulate(reversed(holds[1:]), lambda a, b: join(kind, (b, a))))
        several = [meet(kind, forms) for forms in zip(holds, reversed(later), strict=False)]
        return join(kind, [meet(kind, fails), *several])


class Unnegated(Constraint):
    """A constraint that some validators ignore. It is enforced, but never counted on to fail."""

    __slots__ = ("inner",)

    def __init__(self, inner: Constraint) -> None:
        super().__init__()
        self.inner = inner

    def compile(self, kind: int, positive: bool) -> Form:
        return positive and self.inner.form(kind)


def conditional(condition: Constraint, then: Constraint, otherwise: Constraint) -> Constraint:
    return (
        ALWAYS
        if then is ALWAYS and otherwise is ALWAYS
        else any_of([condition & then, ~condition & otherwise])
    )


def has_key(key: str) -> Constraint:
    return Schema({"required": frozenset((key,))}, OBJECT)


# Each function below gives forms that must all hold or, for the negation, of which one must.


def _strings(keywords: Keywords) -> list[Form]:
    shape = TextShape(ANY, keywords.get("minLength", 0), keywords.get("maxLength"))
    for name in ("pattern", "format"):
        if name in keywords:
            shape = shape.merge(TextShape(*keywords[name].bounded))
    if "source" in keywords:  # Other validators ignore it, so it is never counted on to fail.
        shape = shape.merge(TextShape(least=1, source=keywords["source"]))
    return [] if shape == TextShape() else [Strings(shapes=[shape])]


def _not_strings(keywords: Keywords) -> list[Form]:
    shapes = [TextShape(~keywords[name].maybe) for name in ("pattern", "format") if name in keywords]
    if keywords.get("minLength"):
        shapes.append(TextShape(most=keywords["minLength"] - 1))
    if "maxLength" in keywords:
        shapes.append(TextShape(least=keywords["maxLength"] + 1))
    return [Strings(shapes=shapes)]


def _numbers(keywords: Keywords) -> list[Form]:
    forms = [keywords["integer"][True]] if "integer" in keywords else []
    forms += [
        within(keywords[name], strict) for name, (within, _, strict) in _BOUNDS.items() if name in keywords
    ]
    return [*forms, numbers.multiples_of(keywords["multipleOf"], True)] if "multipleOf" in keywords else forms


def _not_numbers(keywords: Keywords) -> list[Form]:
    forms = [keywords["integer"][False]] if "integer" in keywords else []
    forms += [
        beyond(keywords[name], not strict)
        for name, (_, beyond, strict) in _BOUNDS.items()
        if name in keywords
    ]
    return (
        [*forms, numbers.multiples_of(keywords["multipleOf"], False)] if "multipleOf" in keywords else forms
    )


def _arrays(keywords: Keywords) -> list[Form]:
    shape = ArrayShape(
        keywords.get("prefixItems", ()),
        keywords.get("items", ALWAYS),
        keywords.get("minItems", 0),
        keywords.get("maxItems"),
        unique=keywords.get("uniqueItems", False),
    )
    if "contains" in keywords:
        counter = Counter(keywords["contains"], keywords.get("minContains", 1), keywords.get("maxContains"))
        if counter.most is not None and counter.most < counter.least:
            return [False]
        shape.counters = (counter,) if counter.least or counter.most is not None else ()
    return [] if shape.is_settled(NOTHING_WRITTEN) else [shape]


def _not_arrays(keywords: Keywords) -> list[Form]:
    prefix = keywords.get("prefixItems", ())
    check_alternatives(len(prefix))
    forms = []
    if keywords.get("minItems"):
        forms.append(ArrayShape(most=keywords["minItems"] - 1))
    if "maxItems" in keywords:
        forms.append(ArrayShape(least=keywords["maxItems"] + 1))
    forms += [
        ArrayShape((*[ALWAYS] * i, ~item), least=i + 1) for i, item in enumerate(prefix) if item is not ALWAYS
    ]
    if keywords.get("items", ALWAYS) is not ALWAYS:
        forms.append(ArrayShape(counters=(Counter(~keywords["items"], start=len(prefix)),)))
    if "contains" in keywords:
        if least := keywords.get("minContains", 1):
            forms.append(ArrayShape(counters=(Counter(keywords["contains"], 0, least - 1),)))
        if "maxContains" in keywords:
            forms.append(ArrayShape(counters=(Counter(keywords["contains"], keywords["maxContains"] + 1),)))
    return [*forms, ArrayShape(repeats=True)] if keywords.get("uniqueItems") else list(forms)


def key_patterns(keywords: Keywords) -> tuple[KeyPattern, ...]:
    return tuple(
        [KeyPattern(pattern.surely, pattern.maybe) for pattern, _ in keywords.get("patternProperties", ())]
    )


def _rules(keywords: Keywords) -> Iterator[Rule]:
    patterns = key_patterns(keywords)
    for pattern, (_, constraint) in zip(patterns, keywords.get("patternProperties", ()), strict=True):
        yield Rule(constraint, matching=(pattern,))
    if keywords.get("additionalProperties", ALWAYS) is not ALWAYS:
        yield Rule(keywords["additionalProperties"], keywords.get("properties", {}), missing=patterns)
    if keywords.get("propertyNames", ALWAYS) is not ALWAYS:
        good, bad = (
            names.scalars(STRING) for names in (keywords["propertyNames"], ~keywords["propertyNames"])
        )
        pattern = KeyPattern(good.as_language() if good else EMPTY, ~bad.as_language() if bad else ANY)
        yield Rule(NEVER, missing=(pattern,))
    yield from keywords.get("rules", ())


_OPENERS = ("additionalProperties", "unevaluatedProperties", "propertyNames")
_OBJECT_KEYWORDS = frozenset(
    ("properties", "patternProperties", "required", "minProperties", "maxProperties", "rules", *_OPENERS)
)


def _objects(keywords: Keywords) -> list[Form]:
    if _OBJECT_KEYWORDS.isdisjoint(keywords):
        return []
    properties = keywords.get("properties")
    invites_all = any([keywords.get(name, NEVER) is not NEVER for name in _OPENERS])
    return [
        ObjectShape(
            properties or {},
            tuple(_rules(keywords)),
            keywords.get("required", frozenset()),
            keywords.get("minProperties", 0),
            keywords.get("maxProperties"),
            declared=None if properties is None or "rules" in keywords else tuple(properties),
            invited=(_EVERY_KEY,) if invites_all else key_patterns(keywords),
        )
    ]


def _not_objects(keywords: Keywords) -> list[Form]:
    properties, required = keywords.get("properties", {}), keywords.get("required", frozenset())
    # A required key that is absent or wrong is one option, which a sibling's `const` can be seen to imply.
    forms: list[Formula] = [
        ObjectShape({key: ~value}) for key, value in properties.items() if key in required
    ]
    forms += [lacking((key,)) for key in sorted(required) if key not in properties]
    forms += [
        having(key, ~value)
        for key, value in properties.items()
        if key not in required and value is not ALWAYS
    ]
    if keywords.get("minProperties"):
        forms.append(ObjectShape(most=keywords["minProperties"] - 1))
    if "maxProperties" in keywords:
        forms.append(ObjectShape(least=keywords["maxProperties"] + 1))
    broken = [
        rule._replace(constraint=~rule.constraint)
        for rule in _rules(keywords)
        if rule.constraint is not ALWAYS
    ]
    return [*forms, *[ObjectShape(somes=(rule,)) for rule in broken]]


_FORMS = {
    STRING: (_not_strings, _strings),
    NUMBER: (_not_numbers, _numbers),
    ARRAY: (_not_arrays, _arrays),
    OBJECT: (_not_objects, _objects),
}
