"""A document's steps inside each combinator, against the same steps under its schema alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np

from lmfe_heal import (
    Error,
    FreeTextParser,
    JsonSchemaParser,
    Matcher,
    RepeatParser,
    SequenceParser,
    StringParser,
    ThinkingParser,
    ToolCallParser,
    UnionParser,
    Vocabulary,
)
from lmfe_heal.cli.timing.worker import Worker
from perf import corpus, llama3, results
from perf.maskbench import cases_of
from perf.replay import Case
from perf.tables import duration, figure, markdown, summarise

ALONE = "alone"
_STATISTICS = ("p50", "mean", "p99")

_document = partial(JsonSchemaParser, undeclared_keys=True)


def _tool(schema: Any) -> ToolCallParser:
    return ToolCallParser([{"name": "f", "parameters": schema}], format="hermes", undeclared_keys=True)


SETTINGS: dict[str, tuple[Callable[[Any], Any], str]] = {
    ALONE: (_document, ""),
    "SequenceParser": (
        lambda schema: SequenceParser([FreeTextParser("<json>"), _document(schema), StringParser("</json>")]),
        "Here it is: <json>",
    ),
    "UnionParser": (lambda schema: UnionParser([_document(schema), StringParser("I can't tell.")]), ""),
    "RepeatParser": (lambda schema: RepeatParser(_document(schema), min_count=1, separator="\n"), ""),
    "ThinkingParser": (lambda schema: ThinkingParser(_document(schema)), "<think>Easy.</think>"),
    "ToolCallParser": (_tool, '<tool_call>\n{"name": "f", "arguments": '),
}
"""What makes each parser of a schema, and the text that comes before the document."""


class Stepper:
    def __init__(self, name: str, vocabularies: Path) -> None:
        table, encoding = llama3.load(vocabularies)
        self._vocabulary = Vocabulary(table.pieces, eos_token_ids=[table.eos_token_id])
        self._row = np.empty(len(self._vocabulary) // 32, np.int32)
        self._make_parser, lead_in = SETTINGS[name]
        self._lead_in = encoding.encode_ordinary(lead_in)

    def __call__(self, case: Case) -> list[int] | None:
        """The time of each step in the valid instances, or None if one is rejected or the schema refused."""
        try:
            parser = self._make_parser(case.schema)
            return [time for valid, tokens in case.instances if valid for time in self._steps(parser, tokens)]
        except Error:
            return None

    def _steps(self, parser: Any, tokens: list[int]) -> list[int]:
        matcher, row, times = Matcher(parser, self._vocabulary), self._row, []
        for token in self._lead_in + tokens:
            began = perf_counter_ns()
            matcher.fill_bitmask(row)
            matcher.advance(token)
            times.append(perf_counter_ns() - began)
        return times[len(self._lead_in) :]


def run(source: Path, vocabularies: Path, sample: corpus.Sample, folder: Path) -> None:
    """Each has its own process, so as to share no masks. They take turns, so that a busy spell slows all."""

    def records() -> Iterator[dict[str, Any]]:
        with ExitStack() as stack:
            workers = {
                name: stack.enter_context(Worker(partial(Stepper, name, vocabularies))) for name in SETTINGS
            }
            for case in cases_of(source, sample, llama3.load(vocabularies)[1]):
                yield {name: worker.run(case, timeout=60) for name, worker in workers.items()}

    results.save(folder / "combinators.jsonl", {"corpus": source.name, "sample": sample.label}, records())


def _compared(run: results.Run) -> Iterator[tuple[str, int, dict[str, float], dict[str, float]]]:
    """Each combinator's count of schemas, times and ratios. A tool takes only the schema of an object."""
    for name in [name for name in SETTINGS if name != ALONE]:
        if both := [record for record in run.records if record[name] and record[ALONE]]:
            inside, alone = (summarise([t for record in both for t in record[key]]) for key in (name, ALONE))
            yield name, len(both), inside, {key: inside[key] / alone[key] for key in _STATISTICS}


def ratios(run: results.Run) -> list[dict[str, float]]:
    return [ratio for *_, ratio in _compared(run)]


def report(run: results.Run) -> str:
    rows = [
        [f"`{name}`", count, *[f"{duration(times[key])} ({figure(ratio[key])})" for key in _STATISTICS]]
        for name, count, times, ratio in _compared(run)
    ]
    return markdown(["A step (ratio to the schema alone), inside", "schemas", *_STATISTICS], rows)
