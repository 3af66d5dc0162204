"""Start-up on each vocabulary: from a piece list beside the peers, and from a file, cold and warm."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import Any

from lmfe_heal.cli.timing.engines import OURS
from lmfe_heal.cli.timing.startup import Subject
from lmfe_heal.cli.timing.worker import JobError
from perf import results
from perf.tables import figure, markdown, seconds

COLD, WARM = "cold load", "warm load"


def run(name: str, source: str, engines: Sequence[str], folder: Path, *, repeats: int) -> None:
    subject = Subject(source)
    settings = {"vocabulary": name, "file": Path(source).name, "size": len(subject.table.pieces)}
    results.save(folder / "startup" / f"{name}.jsonl", settings, _measure(subject, engines, repeats))


def _measure(subject: Subject, engines: Sequence[str], repeats: int) -> Iterator[dict[str, Any]]:
    def once(engine: str) -> dict[str, Any]:
        try:
            return {"engine": engine, **asdict(subject.from_pieces(engine))}
        except JobError as error:
            return {"engine": engine, "error": str(error)}

    first_round = [once(engine) for engine in engines]
    yield from first_round
    # Only the two that make the ratio are repeated.
    peers = [record for record in first_round if record["engine"] != OURS and "total" in record]
    fastest = [record["engine"] for record in sorted(peers, key=lambda record: record["total"])[:1]]
    for _ in range(repeats - 1):
        yield from map(once, [OURS, *fastest])
    for _ in range(repeats):
        for label, times in zip((COLD, WARM), subject.cold_and_warm(), strict=True):
            yield {"engine": label, **asdict(times)}


class Times:
    """The medians on one vocabulary."""

    def __init__(self, run: results.Run) -> None:
        self.name, self.file, self.size = (run.settings[key] for key in ("vocabulary", "file", "size"))
        self.errors = {record["engine"]: record["error"] for record in run.records if "error" in record}
        self._records = [record for record in run.records if "error" not in record]
        labels = dict.fromkeys(record["engine"] for record in self._records)
        self.engines = [label for label in labels if label not in (COLD, WARM)]

    def of(self, engine: str, part: str = "total") -> float:
        return median(record[part] for record in self._records if record["engine"] == engine)

    @property
    def against_fastest_peer(self) -> float | None:
        peers = [self.of(engine) for engine in self.engines if engine != OURS]
        return self.of(OURS) / min(peers) if peers and OURS in self.engines else None

    @property
    def warm_against_cold(self) -> float:
        return self.of(WARM) / self.of(COLD)


def load(folder: Path) -> list[Times]:
    return sorted(
        (Times(results.load(path)) for path in folder.glob("startup/*.jsonl")), key=lambda t: t.size
    )


def report(measured: list[Times]) -> str:
    def cell(times: Times, engine: str, part: str) -> str:
        if engine in times.engines:
            return seconds(times.of(engine, part))
        return "failed" if engine in times.errors else "not run"

    engines = dict.fromkeys(engine for times in measured for engine in [*times.engines, *times.errors])
    names = [f"{times.name}, {times.size / 1000:.0f}k" for times in measured]
    first, second = (
        [[engine, *(cell(times, engine, part) for times in measured)] for engine in engines]
        for part in ("total", "second_schema")
    )
    ratios = [times.against_fastest_peer for times in measured]
    first.append(["ours / fastest peer", *(figure(ratio) if ratio else "" for ratio in ratios)])
    loads = [
        [
            name,
            f"`{times.file}`",
            seconds(times.of(COLD)),
            seconds(times.of(WARM)),
            figure(times.warm_against_cold),
        ]
        for name, times in zip(names, measured, strict=True)
    ]
    failures = [
        f"- {e} on {times.name}: `{error}`" for times in measured for e, error in times.errors.items()
    ]
    parts = [
        markdown(["Piece list to first document", *names], first),
        markdown(["Then a second schema", *names], second),
        markdown(["`Vocabulary.load` to first document", "source", "cold", "warm", "warm / cold"], loads),
        "\n".join(failures),
    ]
    return "\n\n".join(filter(None, parts))
