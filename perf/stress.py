"""Ordinary types that are hard to keep quick: growing sets and dicts, long texts, and tight token budgets."""

from __future__ import annotations

import datetime
import enum
import json
import random
import uuid
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel, conint, conset, constr, create_model

from lmfe_heal import Error, JsonSchemaParser, Matcher, RegexParser, ToolCallParser, Vocabulary
from lmfe_heal.cli.timing.worker import JobError, Worker
from perf import llama3, results
from perf.memory import resident
from perf.tables import figure, markdown, seconds

SIZES = (300, 3000)
_WALKS = 10

Tag = constr(min_length=2, max_length=20)
Code = enum.Enum("Code", {f"c{i}": f"code {i}" for i in range(5000)})


class Point(BaseModel, frozen=True):
    name: str
    x: int


def _word(chance: random.Random) -> str:
    return "".join(chance.choices("etaoinshr", k=chance.randint(3, 20)))


_ITEMS: dict[str, tuple[Any, Callable[[int, random.Random], Any]]] = {
    "int": (int, lambda i, _: i * 37),
    "int from 0 to 9,999": (conint(ge=0, le=9999), lambda i, _: i),
    "float": (float, lambda _, chance: chance.random()),
    "str": (str, lambda _, chance: _word(chance)),
    "str of 2 to 20": (Tag, lambda _, chance: _word(chance)),
    "UUID": (uuid.UUID, lambda _, chance: str(uuid.UUID(int=chance.getrandbits(128)))),
    "date": (datetime.date, lambda i, _: str(datetime.date(2000, 1, 1) + datetime.timedelta(i))),
    "enum of 5,000": (Code, lambda i, _: f"code {i}"),
    "tuple[int, int]": (tuple[int, int], lambda i, _: (i // 50, i % 50)),
    "model": (Point, lambda i, chance: {"name": _word(chance), "x": i}),
}
_NOT_KEYS = ("float", "tuple[int, int]", "model")


class Growth(NamedTuple):
    """A text, its parser, and the plain one to compare that with."""

    text: str
    parser: Callable[[], Any]
    plain: Callable[[], Any]


def _distinct(name: str, size: int) -> list[Any]:
    chance, make = random.Random(0), _ITEMS[name][1]
    return list({repr(item): item for item in (make(i, chance) for i in range(size + size // 4))}.values())[
        :size
    ]


def growing(size: int) -> dict[str, Callable[[], Growth]]:
    def of_types(value: Any, kind: Any, plain: Any) -> Growth:
        return Growth(json.dumps(value), partial(JsonSchemaParser, kind), partial(JsonSchemaParser, plain))

    def in_set(name: str) -> Growth:
        return of_types(_distinct(name, size), set[_ITEMS[name][0]], list[_ITEMS[name][0]])

    def as_keys(name: str) -> Growth:
        return of_types(dict.fromkeys(_distinct(name, size), 1), dict[_ITEMS[name][0], int], dict[str, int])

    words = "word " * (size * 13) + "end"
    lines = ("word " * 12 + "end\n") * size

    def of_patterns(text: str, counted: str, plain: str) -> Growth:
        return Growth(text, partial(RegexParser, counted), partial(RegexParser, plain))

    def in_schema(counted: str, plain: str) -> Growth:
        string = {"type": "string", "minLength": 10, "maxLength": size * 100}
        return of_types(words, {**string, "pattern": counted}, {**string, "pattern": plain})

    return {
        **{f"set of {name}": partial(in_set, name) for name in _ITEMS},
        **{f"keys of {name}": partial(as_keys, name) for name in _ITEMS if name not in (*_NOT_KEYS, "str")},
        "one long string in a set": partial(of_types, [words], set[str | int], list[str | int]),
        "a counted pattern": partial(of_patterns, words, rf"(\w+ ){{0,{size * 67}}}\w+", r"(\w+ )*\w+"),
        "a counted pattern, to both ends": partial(
            of_patterns, words, rf"(\w+ ){{{size * 6},{size * 13}}}\w+", r"(\w+ )+\w+"
        ),
        "nested counted patterns": partial(
            of_patterns, lines, rf"((\w+ ){{1,50}}\w+\n){{0,{size * 7}}}", r"((\w+ )+\w+\n)*"
        ),
        "a counted pattern in a schema": partial(
            in_schema, rf"^(\w+ ){{{size * 6},{size * 67}}}\w+$", r"^(\w+ )+\w+$"
        ),
    }


def tight(scale: int) -> dict[str, tuple[Callable[[], Any], int]]:
    """Each parser with its budget."""

    def schema(given: Any, budget: int) -> tuple[Callable[[], Any], int]:
        return partial(JsonSchemaParser, given), budget * scale

    record = create_model("Record", **{f"key{i}": (int | str, ...) for i in range(120 * scale)})
    parameters = {
        "properties": {"query": {"type": "string"}, "n": {"type": "integer"}},
        "required": ["query"],
    }
    tools = [{"name": f"tool_{i}", "parameters": parameters} for i in range(100 * scale)]
    return {
        "10 tags or more, budget 64": schema(conset(Tag, min_length=10 * scale), 64),
        "10 tags or more, budget 256": schema(conset(Tag, min_length=10 * scale), 256),
        "5 tags": schema(conset(str, min_length=5 * scale, max_length=5 * scale), 64),
        "3 UUIDs": schema(conset(uuid.UUID, min_length=3 * scale), 128),
        "minProperties 5": schema({"type": "object", "minProperties": 5 * scale}, 64),
        "120 required keys": schema(record, 800),
        "100 tools": (partial(ToolCallParser, tools, format="hermes", tool_choice="required"), 256),
    }


class _Runner:
    def __init__(self, vocabularies: Path) -> None:
        table, self._encoding = llama3.load(vocabularies)
        self._vocabulary = Vocabulary(table.pieces, eos_token_ids=[table.eos_token_id])
        self._row = np.empty(len(self._vocabulary) // 32, np.int32)

    def __call__(self, part: str, name: str, size: int) -> dict[str, Any]:
        start = resident()
        found = self._grow(growing(size)[name]()) if part == "growing" else self._spend(*tight(size)[name])
        return {**found, "growth": resident(peak=True) - start}

    def _grow(self, case: Growth) -> dict[str, Any]:
        """The plain parser goes first, and each pays for the masks that it is the first to need."""
        tokens, means = self._encoding.encode_ordinary(case.text), []
        for make_parser in (case.plain, case.parser):
            began, matcher = perf_counter(), Matcher(make_parser(), self._vocabulary)
            for token in tokens:
                matcher.fill_bitmask(self._row)
                matcher.advance(token)
            means.append((perf_counter() - began) / len(tokens))
        return {"plain": means[0], "step": means[1]}

    def _spend(self, make_parser: Callable[[], Any], budget: int) -> dict[str, Any]:
        parser, chance, spent, steps = make_parser(), random.Random(0), 0.0, 0
        for _ in range(_WALKS):
            spent -= perf_counter()
            matcher = Matcher(parser, self._vocabulary, max_tokens=budget)
            while True:
                matcher.fill_bitmask(self._row)
                spent += perf_counter()
                allowed = np.flatnonzero(np.unpackbits(self._row.view(np.uint8), bitorder="little"))
                token = int(chance.choice(allowed))
                if token in self._vocabulary.eos_token_ids:
                    break
                spent -= perf_counter()
                matcher.advance(token)
                steps += 1
        return {"step": spent / steps}


def run(vocabularies: Path, folder: Path, *, match: str = "", timeout: float = 60) -> None:
    jobs = [("growing", name, size) for name in growing(1) for size in SIZES]
    jobs += [("tight", name, scale) for name in tight(1) for scale in (1, 10)]

    def records() -> Iterator[dict[str, Any]]:
        for part, name, size in (job for job in jobs if match in " ".join(job[:2])):
            with Worker(partial(_Runner, vocabularies)) as worker:
                try:
                    found = worker.run(part, name, size, timeout=timeout)
                except (Error, JobError) as error:
                    found = {"error": str(error)[:60]}
            yield {"part": part, "name": name, "size": size, **found}

    results.save(folder / "stress.jsonl", {}, records())


def report(run: results.Run) -> str:
    def cell(record: dict[str, Any]) -> str:
        if "error" in record:
            return record["error"]
        ratio = f" ({figure(record['step'] / record['plain'])})" if "plain" in record else ""
        return f"{seconds(record['step'])}{ratio}, {record['growth']} MiB"

    headers = {
        "growing": ["Mean step (ratio to the plain parser), memory", *[f"{size:,} items" for size in SIZES]],
        "tight": ["Mean step under a tight budget, memory", "as named", "ten times as large"],
    }
    tables = []
    for part, header in headers.items():
        own = [record for record in run.records if record["part"] == part]
        rows = [
            [small["name"], cell(small), cell(large)]
            for small, large in zip(own[::2], own[1::2], strict=True)
        ]
        tables += [markdown(header, rows)] if rows else []
    return "\n\n".join(tables)
