"""Judges a finished output without any of our code: strict JSON, then `jsonschema` with formats checked."""

import json
import math
from decimal import Decimal
from functools import cache

import attrs
import jsonschema
import lark
from referencing import Registry

DRAFTS = (
    jsonschema.Draft202012Validator,
    jsonschema.Draft201909Validator,
    jsonschema.Draft7Validator,
    jsonschema.Draft6Validator,
    jsonschema.Draft4Validator,
)


class Oracle:
    def __init__(self, schema, *, registry=None, check_formats=True):
        draft = jsonschema.validators.validator_for(schema, default=None) or _newest_draft_that_reads(schema)
        self._validator = _with_exact_multiples(draft)(
            schema,
            registry=registry or Registry(),  # With none, jsonschema would fetch what a $ref names.
            format_checker=draft.FORMAT_CHECKER if check_formats else None,
        )

    def fault(self, text):
        """Why a whole output, as bytes or str, is not valid. None if it is."""
        try:
            value = strict_loads(text)
        except ValueError as error:
            return f"not strict JSON: {error}"
        error = next(self._validator.iter_errors(value), None)
        return error and f"{error.validator} at {error.json_path}: {error.message[-200:]}"

    def accepts(self, text):
        return self.fault(text) is None


def strict_loads(text):
    """Raises ValueError for bad UTF-8, a duplicate key, a lone surrogate, or a number that is not finite."""
    if isinstance(text, bytes):
        text = text.decode()
    value = json.loads(text, object_pairs_hook=_unique, parse_float=_Written, parse_constant=_Written)
    json.dumps(value, ensure_ascii=False).encode()
    return value


class _Written(float):
    """A float that remembers its digits."""

    def __init__(self, text):
        if not math.isfinite(self):
            raise ValueError(f"{text} is not finite")
        self.text = text


def _unique(pairs):
    members = dict(pairs)
    if len(members) < len(pairs):
        raise ValueError(f"a key occurs twice in {[key for key, _ in pairs]}")
    return members


def _newest_draft_that_reads(schema):
    for draft in DRAFTS:
        if draft(draft.META_SCHEMA, registry=Registry()).is_valid(schema):
            return draft
    return DRAFTS[0]


@cache
def _with_exact_multiples(draft):
    exact = jsonschema.validators.extend(draft, {"multipleOf": _multiple_of})
    plain_evolve = exact.evolve

    def evolve(self, **changes):
        # At a subschema that has `$schema`, the root included, jsonschema goes back to its own class.
        evolved = plain_evolve(self, **changes)
        if type(evolved) not in DRAFTS:
            return evolved
        fields = [field for field in attrs.fields(type(evolved)) if field.init]
        return _with_exact_multiples(type(evolved))(**{f.alias: getattr(evolved, f.name) for f in fields})

    exact.evolve = evolve
    return exact


def _multiple_of(validator, divisor, instance, schema):
    if validator.is_type(instance, "number") and not _divides(divisor, instance):
        yield jsonschema.ValidationError(f"{_decimal(instance)} is not a multiple of {divisor}")


def _divides(divisor, number):
    """Never builds a power of ten from the exponent alone, which may be huge."""
    (digits, exponent), (divisor_digits, divisor_exponent) = _split(number), _split(divisor)
    shift = exponent - divisor_exponent
    if shift >= 0:
        return digits * pow(10, shift, divisor_digits) % divisor_digits == 0
    return digits == 0 or (-shift < len(str(digits)) and digits % (divisor_digits * 10**-shift) == 0)


def _split(number):
    _, digits, exponent = _decimal(number).as_tuple()
    return int("".join(map(str, digits))), exponent


def _decimal(number):
    return Decimal(number.text if isinstance(number, _Written) else str(number))


def lark_parses(oracle, text):
    try:
        oracle.parse(text)
    except lark.LarkError:
        return False
    return True
