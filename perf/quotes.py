"""What quotes cost on a long source: python -m perf.quotes

Building is set against the time that Llama 3's tokenizer takes to encode the source, and steps against
llguidance's on MaskBench. Each row has a fresh process, and its steps include all first masks.
"""

from __future__ import annotations

import argparse
import json
import os
import random
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean, median
from time import perf_counter_ns
from typing import Any

import numpy as np

from lmfe_heal import JsonSchemaParser, Matcher, Vocabulary
from lmfe_heal.cli.timing.engines import LLGuidance
from lmfe_heal.cli.timing.worker import Worker
from perf import corpus, llama3
from perf.maskbench import cases_of
from perf.replay import PASS, Replayer, replay_all
from perf.tables import duration, figure, markdown

QUOTE = {"type": "string", "x-quote": True}
HEADER = ("quotes", "first build", "later builds (× encoding)", "mean step (× llguidance)", "slowest step")
SOURCES = 5

Quoter = Callable[[int], str]
"""Gives a run of up to so many words of the source."""


def _record(**fields: Any) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields)}


SETTINGS: dict[str, tuple[Any, Callable[[Quoter], Any]]] = {
    "three fields": (
        _record(name=QUOTE, place=QUOTE, evidence=QUOTE),
        lambda quote: {"name": quote(3), "place": quote(3), "evidence": quote(30)},
    ),
    "a list": ({"type": "array", "items": QUOTE}, lambda quote: [quote(8) for _ in range(10)]),
    "a set": (
        {"type": "array", "items": QUOTE, "uniqueItems": True},
        lambda quote: list({quote(8): None for _ in range(10)}),
    ),
    "with a length limit": (_record(name=QUOTE | {"maxLength": 200}), lambda quote: {"name": quote(8)}),
    "with five limits": (
        _record(**{f"field{index}": QUOTE | {"maxLength": 200 + index} for index in range(5)}),
        lambda quote: {f"field{index}": quote(8) for index in range(5)},
    ),
    "with a pattern": (_record(name=QUOTE | {"pattern": "^[A-Za-z]"}), lambda quote: {"name": quote(8)}),
}


class Quoting:
    def __init__(self, vocabularies: Path, text: str, size: int, outputs: int) -> None:
        table, self._encoding = llama3.load(vocabularies)
        self._vocabulary = Vocabulary(table.pieces, eos_token_ids=[table.eos_token_id])
        self._row = np.empty(len(self._vocabulary) // 32, np.int32)
        self._text, self._size, self._outputs = text, size, outputs

    def __call__(self, name: str) -> tuple[list[int], list[int], list[int]]:
        """Nanoseconds to encode each source, to build each parser, and for each step."""
        (schema, value_of), chance = SETTINGS[name], random.Random(0)
        encodings, builds, steps = [], [], []
        for _ in range(SOURCES):
            start = chance.randrange(len(self._text) - self._size)
            source = self._text[start : start + self._size]
            began = perf_counter_ns()
            self._encoding.encode_ordinary(source)
            encoded = perf_counter_ns()
            parser = JsonSchemaParser(schema, source=source)
            Matcher(parser, self._vocabulary)
            encodings.append(encoded - began)
            builds.append(perf_counter_ns() - encoded)
            words = [word.span(1) for word in re.finditer(r"\s([A-Za-z]+)(?=[\s.,])", source)]
            for _ in range(self._outputs):
                value = value_of(partial(_quote, source, words, chance))
                steps += self._steps(parser, json.dumps(value, ensure_ascii=False))
        return encodings, builds, steps

    def _steps(self, parser: JsonSchemaParser, output: str) -> list[int]:
        matcher, times = Matcher(parser, self._vocabulary), []
        for token in self._encoding.encode_ordinary(output):
            began = perf_counter_ns()
            matcher.fill_bitmask(self._row)
            matcher.advance(token)
            times.append(perf_counter_ns() - began)
        return times


def _quote(source: str, words: list[tuple[int, int]], chance: random.Random, most: int) -> str:
    first = chance.randrange(len(words))
    start = words[first][0]
    ends = [end for _, end in words[first : first + most] if end - start <= 25 * most]
    return source[start : chance.choice(ends)]


def peer_step(maskbench: Path, vocabularies: Path, every: int) -> float:
    table, encoding = llama3.load(vocabularies)
    cases = cases_of(maskbench, corpus.Sample(every=every), encoding)
    replays = replay_all(partial(Replayer, LLGuidance, table), cases, timeout=60)
    return mean([step for each in replays if each.outcome == PASS for steps in each.steps for step in steps])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("--text", type=Path, help="English text to cut sources from; by default, our manual")
    parser.add_argument("--size", type=int, default=100_000, help="characters in a source")
    parser.add_argument("--outputs", type=int, default=20, help="for each source")
    parser.add_argument("--every", type=int, default=10, help="llguidance runs one schema in so many")
    parser.add_argument("--corpus", type=Path, default=os.environ.get("PERF_CORPUS"))
    parser.add_argument("--vocabularies", type=Path, default=os.environ.get("PERF_VOCABULARIES"))
    arguments = parser.parse_args()
    files = [arguments.text] if arguments.text else sorted(Path(__file__).parents[1].glob("docs/*.md"))
    text = "\n".join(file.read_text(encoding="utf-8") for file in files)
    if not (arguments.corpus and arguments.vocabularies) or len(text) <= arguments.size:
        parser.error("give --corpus, --vocabularies, and a text that is longer than --size")

    peer, rows = peer_step(arguments.corpus, arguments.vocabularies, arguments.every), []
    for name in SETTINGS:
        with Worker(
            partial(Quoting, arguments.vocabularies, text, arguments.size, arguments.outputs)
        ) as worker:
            encodings, (first, *later), steps = worker.run(name, timeout=300)
        encoding = median(encodings)
        builds = [f"{duration(time)} ({figure(time / encoding)})" for time in (first, median(later))]
        step = f"{duration(mean(steps))} ({figure(mean(steps) / peer)})"
        rows.append([name, *builds, step, duration(max(steps))])
    print(markdown(HEADER, rows))
    print(f"\nEncoding takes {duration(encoding)}, and llguidance's mean step {duration(peer)}.")


if __name__ == "__main__":
    main()
