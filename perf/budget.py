"""The token budget on MaskBench with Llama 3: how tight it is, whether it holds, and what it costs."""

from __future__ import annotations

import json
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import lmfe_heal
from lmfe_heal.cli.timing.worker import JobError, Worker
from perf import llama3
from perf.replay import CRASH, PASS, REFUSED, TIME_OUT
from perf.results import Run
from perf.tables import duration, markdown
from perf.walks import NOT_JUDGED, Judge

SLACK = 8
TOO_SMALL = "budget refused"
BLOCKED = "instance blocked"
OVERRUN = "budget overrun"


def measure_all(
    entries: Iterable[dict[str, Any]], vocabularies: Path, *, part: str, ample: int, timeout: float
) -> Iterator[dict[str, Any]]:
    with Worker(partial(Meter, vocabularies, ample)) as meter, Worker(Judge) as judge:
        for entry in entries:
            meter.start()
            try:
                record = meter.run(part, entry, timeout=timeout)
            except JobError as error:
                record = {"outcome": TIME_OUT if error.timed_out else CRASH, "detail": str(error)}
            if documents := record.pop("documents", None):
                judge.start()
                try:
                    verdict = judge.run(entry["schema"], documents, timeout=timeout)
                except JobError as error:
                    verdict = NOT_JUDGED, str(error)
                record["outcome"], record["detail"] = verdict
            yield {"name": entry["name"], "detail": "", **record}


class Meter:
    def __init__(self, vocabularies: Path, ample: int) -> None:
        table, self.encoding = llama3.load(vocabularies)
        self.vocabulary = lmfe_heal.Vocabulary(table.pieces, eos_token_ids=[llama3.END_OF_TEXT])
        self.row = np.empty((len(self.vocabulary) + 31) // 32, np.int32)
        self.ample = ample

    def __call__(self, part: str, entry: dict[str, Any]) -> dict[str, Any]:
        texts = [json.dumps(test["data"], ensure_ascii=False) for test in entry["tests"] if test["valid"]]
        try:
            parser = self.parser(entry)
        except lmfe_heal.Error as error:
            return {"outcome": REFUSED, "detail": str(error)}
        instances = [self.encoding.encode(text) for text in texts if self.parser(entry).matches(text)]
        if not instances:
            return {"outcome": REFUSED, "detail": "no valid instance is allowed"}
        if part == "cost":
            return self.cost(entry, instances[0])
        tokens = min(instances, key=len)
        try:
            matcher = lmfe_heal.Matcher(parser, self.vocabulary, max_tokens=len(tokens) + SLACK)
        except lmfe_heal.BudgetError as error:
            return {"outcome": TOO_SMALL, "detail": str(error)}
        if part == "start":
            return {"outcome": PASS}
        if part == "replay":
            return self.replay(matcher, tokens)
        return self.sample(matcher, len(tokens) + SLACK, entry["name"])

    def parser(self, entry: dict[str, Any]) -> lmfe_heal.JsonSchemaParser:
        return lmfe_heal.JsonSchemaParser(entry["schema"], undeclared_keys=True)

    def replay(self, matcher: lmfe_heal.Matcher, tokens: list[int]) -> dict[str, Any]:
        try:
            return {"outcome": PASS, "steps": self.steps(matcher, tokens)}
        except lmfe_heal.TokenError as error:
            return {"outcome": BLOCKED, "detail": str(error)}

    def sample(self, matcher: lmfe_heal.Matcher, budget: int, seed: str) -> dict[str, Any]:
        chance, text = random.Random(seed), b""
        for _ in range(budget + 1):
            token = chance.choice(matcher.allowed_tokens())
            if token == llama3.END_OF_TEXT:
                return {"outcome": PASS, "documents": [text]}
            matcher.advance(token)
            text += self.vocabulary.pieces[token]
        return {"outcome": OVERRUN, "detail": repr(text[-200:])}

    def cost(self, entry: dict[str, Any], tokens: list[int]) -> dict[str, Any]:
        """Each side gets new parsers, in turn, after a run that fills the caches that both would share."""
        self.steps(lmfe_heal.Matcher(self.parser(entry), self.vocabulary), tokens)
        runs: dict[str, list[float]] = {}
        for _ in range(3):
            for side, budget in (("plain", None), ("budget", len(tokens) + self.ample)):
                began, parser = perf_counter(), self.parser(entry)
                first = lmfe_heal.Matcher(parser, self.vocabulary, max_tokens=budget)
                runs.setdefault(f"{side} start", []).append(perf_counter() - began)
                again = first.copy()
                runs.setdefault(f"{side} new", []).append(sum(self.steps(first, tokens)))
                runs.setdefault(f"{side} known", []).append(sum(self.steps(again, tokens)))
        return {"outcome": PASS, **{name: min(times) for name, times in runs.items()}}

    def steps(self, matcher: lmfe_heal.Matcher, tokens: list[int]) -> list[float]:
        times, row = [], self.row
        for token in tokens:
            began = perf_counter()
            matcher.fill_bitmask(row)
            matcher.advance(token)
            times.append(perf_counter() - began)
        return times


def report(run: Run) -> str:
    records = [record for record in run.records if record["outcome"] != REFUSED]
    counts = Counter(record["outcome"] for record in records)
    tables = [markdown(["schemas", *counts], [[len(records), *counts.values()]])]
    passed = [record for record in records if record["outcome"] == PASS]
    if times := [time for record in passed for time in record.get("steps", ())]:
        spread = [duration(1e9 * float(np.percentile(times, rank))) for rank in (50, 90, 99)]
        tables.append(markdown(["step p50", "p90", "p99"], [spread]))
    if passed and run.settings["part"] == "cost":
        rows = []
        for name in ("new", "known", "start"):
            ratios = [record[f"budget {name}"] / record[f"plain {name}"] for record in passed]
            within = sum(ratio <= 1.1 for ratio in ratios) / len(ratios)
            rows.append([name, f"{median(ratios):.2f}", f"{np.percentile(ratios, 90):.2f}", f"{within:.0%}"])
        tables.append(markdown(["with a budget / without", "median", "p90", "schemas within 10%"], rows))
    return "\n\n".join(tables)
