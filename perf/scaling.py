"""The same shapes at a usual size and at ten times that."""

from __future__ import annotations

import json
import random
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import mean, median
from string import ascii_lowercase
from typing import Any

from lmfe_heal.cli.timing.engines import ENGINES
from lmfe_heal.cli.timing.startup import FIRST
from perf import llama3, results
from perf.replay import PASS, Case, Instance, Replayer, replay_all
from perf.tables import duration, figure, markdown

Shape = Callable[[int, Callable[[], str]], tuple[Any, Any]]
"""From a size and a source of new words to a schema and an instance."""


def _closed(properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": [*properties],
        "additionalProperties": False,
    }


def records(size: int, word: Callable[[], str]) -> tuple[Any, Any]:
    schema = {"type": "array", "items": _closed({"name": {"type": "string"}, "count": {"type": "integer"}})}
    return schema, [{"name": word(), "count": index * 37} for index in range(size)]


def words(size: int, word: Callable[[], str]) -> tuple[Any, Any]:
    return _closed({"text": {"type": "string"}}), {"text": " ".join(word() for _ in range(size))}


def nesting(size: int, word: Callable[[], str]) -> tuple[Any, Any]:
    children = {"type": "array", "items": {"$ref": "#/$defs/node"}}
    schema = {
        "$ref": "#/$defs/node",
        "$defs": {"node": _closed({"name": {"type": "string"}, "children": children})},
    }
    node = {"name": word(), "children": []}
    for _ in range(size - 1):
        node = {"name": word(), "children": [node]}
    return schema, node


def keys(size: int, word: Callable[[], str]) -> tuple[Any, Any]:
    instance = {f"{word()}_{index}": word() for index in range(size)}
    return _closed({key: {"type": "string"} for key in instance}), instance


def enum(size: int, word: Callable[[], str]) -> tuple[Any, Any]:
    values = [f"{word()} {index}" for index in range(size)]
    return {"type": "array", "items": {"enum": values}}, values[:: size // 20]


SHAPES: dict[str, tuple[Shape, int]] = {
    "records in an array": (records, 20),
    "words in a string": (words, 100),
    "nested objects": (nesting, 5),
    "required keys": (keys, 20),
    "enum values": (enum, 100),
}
FACTORS = (1, 10)


def run(engines: Sequence[str], vocabularies: Path, folder: Path, *, timeout: float) -> None:
    table, encoding = llama3.load(vocabularies)

    def case(name: str, schema: Any, text: str) -> Case:
        return Case(name, schema, [Instance(True, encoding.encode_ordinary(text))])

    def measure(engine: str) -> Iterator[dict[str, Any]]:
        # Start-up is measured elsewhere, so each process first writes a small document.
        replayer = partial(Replayer, ENGINES[engine], table, warm_up=case("", FIRST[0], FIRST[1].decode()))
        # Each size has its own process, so that neither fills a cache for the other.
        for factor in FACTORS:
            cases = []
            for name, (shape, size) in SHAPES.items():
                schema, instance = shape(size * factor, _word_source(name))
                cases.append(case(name, schema, json.dumps(instance)))
            replays = replay_all(replayer, cases, timeout=timeout)
            yield from ({**vars(replay), "factor": factor} for replay in replays)

    for engine in engines:
        results.save(folder / "scaling" / f"{engine}.jsonl", {"timeout": timeout}, measure(engine))


def _word_source(seed: str) -> Callable[[], str]:
    chance = random.Random(seed)
    return lambda: "".join(chance.choices(ascii_lowercase, k=chance.randint(3, 9)))


def drift(steps: list[int]) -> float:
    """The median step of a document's last quarter over that of its second. The first fills the caches."""
    quarter = len(steps) // 4
    return median(steps[-quarter:]) / median(steps[quarter : 2 * quarter])


def load(folder: Path) -> dict[str, results.Run]:
    paths = {engine: folder / "scaling" / f"{engine}.jsonl" for engine in ENGINES}
    return {engine: results.load(path) for engine, path in paths.items() if path.exists()}


def report(runs: dict[str, results.Run]) -> str:
    def change(pair: list[dict[str, Any]], measure: Callable[[dict[str, Any]], float]) -> str:
        return " → ".join(
            duration(measure(each)) if each["outcome"] == PASS else each["outcome"] for each in pair
        )

    rows = []
    for name, (_, size) in SHAPES.items():
        for index, (engine, run) in enumerate(runs.items()):
            pair = [record for record in run.records if record["name"] == name]
            rows.append(
                [
                    "" if index else f"{size} → {size * FACTORS[-1]} {name}",
                    engine,
                    change(pair, lambda each: each["first_mask"]),
                    change(pair, lambda each: mean(each["steps"][0])),
                    figure(drift(pair[-1]["steps"][0])) if pair[-1]["outcome"] == PASS else "",
                ]
            )
    return markdown(["shape", "engine", "first mask", "mean step", "late / early step"], rows)
