"""The MaskBench replay: coverage, the time of a step, and the time to a new schema's first mask."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

from tiktoken import Encoding

from lmfe_heal.cli.timing.engines import ENGINES, OURS
from perf import corpus, llama3, results
from perf.replay import OUTCOMES, PASS, Case, Instance, Replay, Replayer, replay_all
from perf.tables import STATISTICS, duration, figure, markdown, summarise

# The engines that are compared on a schema already used.
REPEATING = (OURS, "glrmask-fast-masks")

Measure = Callable[[Replay], Iterable[int]]
Replays = dict[str, Replay]


def run(
    engine: str, source: Path, vocabularies: Path, sample: corpus.Sample, folder: Path, *, timeout: float
) -> None:
    table, encoding = llama3.load(vocabularies)
    replayer = partial(Replayer, ENGINES[engine], table, repeat=engine in REPEATING)
    replays = replay_all(replayer, cases_of(source, sample, encoding), timeout=timeout)
    settings = {"corpus": source.name, "sample": asdict(sample), "timeout": timeout}
    results.save(folder / "maskbench" / sample.label / f"{engine}.jsonl", settings, map(vars, replays))


def cases_of(source: Path, sample: corpus.Sample, encoding: Encoding) -> Iterator[Case]:
    def instance(test: dict) -> Instance:
        return Instance(test["valid"], encoding.encode_ordinary(json.dumps(test["data"], ensure_ascii=False)))

    for entry in corpus.read(source, sample):
        yield Case(entry["name"], entry["schema"], [instance(test) for test in entry["tests"]])


def steps(replay: Replay) -> Iterable[int]:
    return (step for instance in replay.steps for step in instance)


def first_mask(replay: Replay) -> Iterable[int]:
    return [replay.first_mask]


def repeated_steps(replay: Replay) -> Iterable[int]:
    return replay.repeated_steps


def later_steps(replay: Replay) -> Iterable[int]:
    """Those of the valid instances after the first: the schema has been used, but not for this text."""
    valid = [instance for instance, is_valid in zip(replay.steps, replay.valid, strict=True) if is_valid]
    return (step for instance in valid[1:] for step in instance)


class Comparison:
    """The engines that ran on one sample, so that each had the same schemas to fill its caches."""

    def __init__(self, folder: Path) -> None:
        paths = {engine: folder / f"{engine}.jsonl" for engine in ENGINES}
        runs = {engine: results.load(path) for engine, path in paths.items() if path.exists()}
        self.settings = {engine: run.settings for engine, run in runs.items()}
        self.replays: dict[str, Replays] = {
            engine: {record["name"]: Replay(**record) for record in run.records}
            for engine, run in runs.items()
        }
        self.size = max(map(len, self.replays.values()), default=0)

    def passed_by(self, *engines: str) -> set[str]:
        return set.intersection(
            *({name for name, replay in self.replays[e].items() if replay.outcome == PASS} for e in engines)
        )

    def shared_with_ours(self, engine: str) -> set[str]:
        return self.passed_by(engine, *({OURS} & self.replays.keys()))

    def times(self, engine: str, measure: Measure, names: Iterable[str]) -> list[int]:
        return [time for name in names for time in measure(self.replays[engine][name])]

    def ratios(self, peer: str, measure: Measure) -> dict[str, float]:
        """Our time over the peer's, on the schemas that both pass. Empty if there is nothing to compare."""
        if not {OURS, peer} <= self.replays.keys():
            return {}
        names = self.passed_by(OURS, peer)
        ours, theirs = self.times(OURS, measure, names), self.times(peer, measure, names)
        if not (ours and theirs):
            return {}
        mine, other = summarise(ours), summarise(theirs)
        return {statistic: mine[statistic] / other[statistic] for statistic in STATISTICS}

    def slowest(self, measure: Measure, count: int) -> list[tuple[int, str]]:
        """Our slowest times, over all schemas that ran to their end, failed ones too."""
        worst = [(max(measure(replay), default=0), name) for name, replay in self.replays[OURS].items()]
        return sorted(worst, reverse=True)[:count]

    def report(self) -> str:
        measures = {
            "Step": steps,
            "First mask": first_mask,
            "Step, schema used, same text": repeated_steps,
            "Step, schema used, new text": later_steps,
        }
        timings = [self._timing_table(title, measure) for title, measure in measures.items()]
        return "\n\n".join(filter(None, [self._description(), self._coverage_table(), *timings]))

    def _description(self) -> str:
        settings = next(iter(self.settings.values()))
        sample = corpus.Sample(**settings["sample"])
        return f"**{self.size} schemas of `{settings['corpus']}`: {sample.description}.**"

    def _coverage_table(self) -> str:
        rows = []
        for engine, replays in self.replays.items():
            counts = Counter(replay.outcome for replay in replays.values())
            share = f"{counts[PASS] / max(len(replays), 1):.1%}"
            limit = f"{self.settings[engine]['timeout']:g} s"
            rows.append([engine, share, *(counts[outcome] for outcome in OUTCOMES), limit])
        return markdown(["engine", "passed", *OUTCOMES, "limit per schema"], rows)

    def _timing_table(self, title: str, measure: Measure) -> str:
        """Beside a peer's time is ours divided by it, on the schemas that both pass."""
        is_reuse = measure in (repeated_steps, later_steps)
        engines = [engine for engine in self.replays if engine in REPEATING or not is_reuse]
        rows = []
        for engine in engines:
            names = self.shared_with_ours(engine)
            times = self.times(engine, measure, names)
            if not times:
                continue
            cells = {statistic: duration(time) for statistic, time in summarise(times).items()}
            if engine != OURS:
                for statistic, ratio in self.ratios(engine, measure).items():
                    cells[statistic] += f" ({figure(ratio)})"
            rows.append([engine, len(names), *cells.values()])
        return markdown([title, "schemas", *STATISTICS], rows) if rows else ""


def comparisons(folder: Path) -> list[Comparison]:
    """The largest sample comes first."""
    found = [Comparison(path) for path in sorted(folder.glob("maskbench/*/"))]
    return sorted((each for each in found if each.size), key=lambda each: -each.size)
