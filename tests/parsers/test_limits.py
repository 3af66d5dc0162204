"""Costly inputs give masks, or an error that names the limit. `python -m perf limits` times them."""

import decimal
import itertools
import json
import pickle
import subprocess
import sys

import pytest

from lmfe_heal import (
    JsonSchemaParser,
    LimitError,
    Limits,
    Matcher,
    RegexParser,
    SchemaError,
    SequenceParser,
    StringParser,
    ToolCallParser,
    UsageError,
    heal,
)
from lmfe_heal.parsers import metering
from lmfe_heal.parsers.regex import limits as pattern_limits
from perf.costly_inputs import hostile, ordinary
from tests.support.oracle import Oracle
from tests.support.walking import BYTES

ORDINARY, HOSTILE = ordinary(), hostile()
REFUSED_AT_ONCE = {
    "20,000 nested arrays": "MAX_SCHEMA_DEPTH",
    "5,000 nested not": "MAX_SCHEMA_DEPTH",
    "enum of 50,000 objects": "MAX_ALTERNATIVES",
    "set of 10^9": "MAX_SEARCH",
    "set of arrays of 10^9": "MAX_SEARCH",
    "set of objects of 10^9": "MAX_SEARCH",
    "9,000 open groups": "MAX_PATTERN_DEPTH",
}


def feed(parser, text, **options):
    matcher = Matcher(parser, BYTES, **options)
    for byte in text.encode():
        assert byte in matcher.allowed_tokens()
        matcher.advance(byte)
    return matcher


def set_clock(monkeypatch, speed):
    """Makes the CPU seem so many times slower, so that no result rests on this machine's speed."""
    real = metering.thread_time
    monkeypatch.setattr(metering, "thread_time", lambda: 1 + speed * real())


@pytest.mark.parametrize("name", ORDINARY)
def test_a_large_but_ordinary_input_is_within_the_counted_limits(name, monkeypatch):
    set_clock(monkeypatch, 0)
    make_parser, text = ORDINARY[name]
    assert feed(make_parser(), text[:120]).can_end() == (len(text) <= 120)


@pytest.mark.parametrize("name", HOSTILE)
def test_a_hostile_input_gives_masks_or_names_a_limit(name, monkeypatch):
    set_clock(monkeypatch, 1 if name in REFUSED_AT_ONCE else 10)
    make_parser, text = HOSTILE[name]
    try:
        feed(make_parser(), text[:12])
        limit = None
    except LimitError as error:
        limit = error.limit
        assert limit == "sys.getrecursionlimit()" or f"Limits({limit.lower()}=" in str(error)
    except SchemaError as error:
        limit = None
        assert (name, error.pointer) == ("$ref to itself", "/$ref")
    assert limit == REFUSED_AT_ONCE.get(name, limit)


def test_thousands_of_open_brackets_can_be_written_and_rolled_back():
    matcher = feed(JsonSchemaParser(), "[" * 9000)
    matcher.rollback(8999)
    matcher.advance(ord("]"))
    assert matcher.can_end()
    assert heal(list(b"[" * 9000), BYTES, JsonSchemaParser(), prefill="[" * 9000).matcher().allowed_tokens()


SMALL = {
    "max_schema_bytes": (50, {"description": "long " * 20}),
    "max_schema_parts": (3, {"enum": [1, 2, 3, 4]}),
    "max_schema_depth": (2, {"items": {"items": {"items": {}}}}),
    "max_references": (1, {"properties": {"a": {"$ref": "#"}, "b": {"$ref": "#"}}}),
    "max_pattern_length": (3, {"pattern": "abcd"}),
    "max_pattern_depth": (1, {"pattern": "((a))"}),
    "max_pattern_work": (5, {"type": "string", "pattern": "^seen in no other test$"}),
    "max_alternatives": (2, {"type": "array", "anyOf": [{"items": {"const": n}} for n in range(3)]}),
    "max_search": (5, {"type": "array", "uniqueItems": True, "minItems": 10}),
}


@pytest.mark.parametrize("name", SMALL)
def test_a_caller_can_change_each_limit(name):
    value, schema = SMALL[name]
    with pytest.raises(LimitError) as caught:
        feed(JsonSchemaParser(schema, limits=Limits(**{name: value})), "[")
    assert (caught.value.limit, caught.value.value) == (name.upper(), value)
    assert Matcher(JsonSchemaParser(schema), BYTES).allowed_tokens()


def test_a_cached_pattern_is_still_held_to_lower_limits():
    JsonSchemaParser({"pattern": "((b))"})
    for limits in (Limits(max_pattern_length=3), Limits(max_pattern_depth=1)):
        with pytest.raises(LimitError):
            JsonSchemaParser({"pattern": "((b))"}, limits=limits)


def test_limits_on_patterns_spare_our_own_formats():
    limits = Limits(max_pattern_length=1, max_pattern_depth=1)
    assert JsonSchemaParser({"format": "iri-reference"}, limits=limits).matches('"a/b"')


def test_limits_can_be_raised_and_survive_a_pickle():
    limits = Limits(max_pattern_length=60_000, max_pattern_depth=101, max_step_seconds=60)
    deep = "(" * 101 + "a" + ")" * 101
    for parser, text in (
        (RegexParser(deep, limits=limits), "a"),
        (JsonSchemaParser({"pattern": deep}, limits=limits), '"a"'),
    ):
        assert pickle.loads(pickle.dumps(parser)).matches(text)


def test_the_variables_still_set_the_default_limits_on_patterns(monkeypatch):
    monkeypatch.setattr(pattern_limits, "MAX_PATTERN_LENGTH", 3)
    with pytest.raises(LimitError, match="MAX_PATTERN_LENGTH = 3"):
        RegexParser("abcd")
    assert RegexParser("abcd", limits=Limits()).matches("abcd")


def test_a_variable_sets_the_default_limits(monkeypatch):
    monkeypatch.setenv("LMFE_HEAL_LIMITS", '{"max_schema_parts": 1}')
    program = "import lmfe_heal; lmfe_heal.JsonSchemaParser({'enum': [1, 2]})"
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "MAX_SCHEMA_PARTS = 1" in run.stderr


def test_many_tools_share_the_time_of_one_call(monkeypatch):
    ticks = itertools.count(1)
    monkeypatch.setattr(metering, "perf_counter", lambda: next(ticks))
    monkeypatch.setattr(metering, "thread_time", lambda: next(ticks) / 1000)
    tools = [{"name": f"f{n}", "parameters": {"properties": {"a": {}}}} for n in range(500)]
    assert ToolCallParser(tools[:2], format="hermes").tools
    with pytest.raises(LimitError, match="MAX_STEP_SECONDS"):
        ToolCallParser(tools, format="hermes")


def test_combined_parsers_and_tools_keep_their_parts_limits():
    strict, schema = Limits(max_alternatives=2), SMALL["max_alternatives"][1]
    with pytest.raises(LimitError, match="MAX_ALTERNATIVES"):
        feed(SequenceParser([StringParser("x"), JsonSchemaParser(schema, limits=strict)]), "x[")
    with pytest.raises(LimitError, match="MAX_SCHEMA_PARTS"):
        tool = {"name": "f", "parameters": {"properties": {"a": {}, "b": {}}}}
        ToolCallParser([tool], format="hermes", limits=Limits(max_schema_parts=1))


def test_running_out_of_time_leaves_the_matcher_usable(monkeypatch):
    schema = {"properties": {"a": {"enum": [1.25, 2.5]}}, "required": ["a"]}
    text = '{"a":1.25}'
    matcher, left = Matcher(JsonSchemaParser(schema), BYTES), list(text.encode())
    with monkeypatch.context() as patch:
        ticks = itertools.count(1)
        patch.setattr(metering, "perf_counter", lambda: next(ticks))
        patch.setattr(metering, "thread_time", lambda: next(ticks))
        patch.setattr(metering, "_LONGEST_COUNTED", 10)
        with pytest.raises(LimitError, match="MAX_STEP_SECONDS"):
            while left:
                matcher.allowed_tokens()
                matcher.advance(left[0])
                del left[0]
    assert matcher.allowed_tokens() == feed(JsonSchemaParser(schema), text[: -len(left)]).allowed_tokens()
    for byte in left:
        matcher.advance(byte)
    assert matcher.can_end()


@pytest.mark.parametrize("bad", [{"max_search": 0}, {"max_search": 1.5}, {"max_step_seconds": float("nan")}])
def test_a_limit_must_be_positive(bad):
    with pytest.raises(UsageError, match=next(iter(bad))):
        Limits(**bad)


def test_limits_must_be_limits():
    with pytest.raises(UsageError, match="Limits"):
        JsonSchemaParser({}, limits={"max_search": 5})


BRANCHES = [{"const": 1}, {"enum": [1.0, 2, "a"]}, {"const": "b", "title": "B"}, {"enum": ["a", None, 3, 3]}]
TAGS = [{"const": "a"}, {"enum": ["b", "c"]}, {"$ref": "#/$defs/d"}]


def tagged(tags, required=("k",)):
    variants = [{"properties": {"k": tag}, "required": list(required)} for tag in tags]
    return {"$defs": {"d": {"const": "d"}}, "oneOf": variants}


@pytest.mark.parametrize(
    "schema",
    [
        {"oneOf": BRANCHES},
        {"anyOf": BRANCHES},
        {"oneOf": [{"type": "integer", **branch} for branch in BRANCHES]},
        {"oneOf": [{"type": "string", **BRANCHES[1]}, *BRANCHES]},
        tagged(TAGS),
        tagged([*TAGS, {"const": "c"}]),
        tagged(TAGS, required=()),
    ],
)
@pytest.mark.parametrize("negated", [False, True])
def test_the_short_cuts_for_long_unions_agree_with_jsonschema(schema, negated):
    schema = {"$defs": schema.get("$defs", {}), "not": schema} if negated else schema
    parser, oracle = JsonSchemaParser(schema, undeclared_keys=True), Oracle(schema)
    for value in [1, 1.0, 2, 3, 4, "a", "b", None, {}, *[{"k": tag} for tag in "abcde"]]:
        assert parser.matches(json.dumps(value)) == oracle.accepts(json.dumps(value)), value


def test_the_callers_decimal_context_changes_no_bound():
    with decimal.localcontext() as context:
        context.prec = 2
        context.traps[decimal.Rounded] = True
        parser = JsonSchemaParser({"minimum": -123456.789, "exclusiveMaximum": 987654321})
        answers = [parser.matches(text) for text in ("-123456.789", "-123456.79", "987654320", "987654321")]
    assert answers == [True, False, True, False]
