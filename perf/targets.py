"""Each speed target beside what the kept results show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path

from lmfe_heal.cli.timing.engines import OURS
from perf import combinators, filters, logits, maskbench, results, server_load, startup, throughput
from perf.replay import TIME_OUT
from perf.tables import duration, figure, markdown, seconds

Row = tuple[str, str, str, str]
FAST_MASKS = "glrmask-fast-masks"
RATIOS = (
    (
        "Step, against llguidance",
        "llguidance",
        maskbench.steps,
        {"p50": 0.15, "mean": 0.25, "p99": 0.25, "p99.9": 0.5, "max": 1},
    ),
    ("First mask, against llguidance", "llguidance", maskbench.first_mask, {"p50": 0.25, "p99": 0.5}),
    ("Step on a used schema, against GLRMask", FAST_MASKS, maskbench.repeated_steps, {"p50": 1, "mean": 1}),
    ("The same on new text", FAST_MASKS, maskbench.later_steps, {"p50": 1, "mean": 1}),
)
SLOWEST_STEP_NS = 50e6
SERVER_LOAD = {"p50": 0.33, "mean": 0.33, "p99": 0.5, "max": 1}


def report(folder: Path, comparisons: list[maskbench.Comparison]) -> str:
    rows = [*_server_rows(folder), *_replay_rows(comparisons), *_combinator_rows(folder)]
    rows += [*_startup_rows(folder), *_generation_rows(folder)]
    return markdown(["measure", "target", "measured", "met"], rows)


def _server_rows(folder: Path) -> Iterator[Row]:
    seeds = server_load.ratios(_run(folder / "server-load.jsonl"))
    for statistic, limit in SERVER_LOAD.items():
        title = f"A server's round, against llguidance, {statistic}"
        yield _at_most(title, limit, [ratios[statistic] for ratios in seeds])
    yield _at_most("The collector's share of a server's time", 0.02, [each["collector"] for each in seeds])


def _combinator_rows(folder: Path) -> Iterator[Row]:
    measured = combinators.ratios(_run(folder / "combinators.jsonl"))
    for statistic in ("p50", "mean"):
        title = f"Step inside a combinator, against the schema alone, {statistic}"
        yield _at_most(title, 1.2, [ratios[statistic] for ratios in measured])


def _replay_rows(comparisons: list[maskbench.Comparison]) -> Iterator[Row]:
    for title, peer, measure, limits in RATIOS:
        found = ((each.size, ratios) for each in comparisons if (ratios := each.ratios(peer, measure)))
        size, ratios = next(found, (0, {}))
        for statistic, limit in limits.items():
            values = [ratios[statistic]] if ratios else []
            yield _at_most(f"{title}, {statistic}", limit, values, f" (sample of {size})")
    title, target = "Slowest step, collector pauses included", f"≤ {duration(SLOWEST_STEP_NS)}"
    if ours := next((each for each in comparisons if OURS in each.replays), None):
        ((time, _),) = ours.slowest(maskbench.steps, 1)
        # A schema that ran out of time left no steps, and may have held the slowest.
        time_outs = sum(replay.outcome == TIME_OUT for replay in ours.replays[OURS].values())
        measured = f"{duration(time)} (sample of {ours.size}, {time_outs} timed out)"
        yield title, target, measured, _verdict(time <= SLOWEST_STEP_NS and not time_outs)
    else:
        yield title, target, "not measured", ""


def _startup_rows(folder: Path) -> Iterator[Row]:
    measured = startup.load(folder)
    cold = [times.against_fastest_peer for times in measured if times.against_fastest_peer]
    yield _at_most("Cold start from a piece list, against the fastest peer", 0.33, cold)
    yield _at_most(
        "ExLlamaV2 filter, against lm-format-enforcer's",
        0.1,
        map(filters.ratio, _run(folder / "filters.jsonl").records),
    )
    yield _at_most("Warm load, against our cold load", 0.1, [times.warm_against_cold for times in measured])
    ours = [times for times in measured if OURS in times.engines]
    ends = [
        f"{seconds(t.of(OURS, 'second_schema'))} at {t.size / 1000:.0f}k" for t in ours[:1] + ours[1:][-1:]
    ]
    title = "A second schema, to its finished document"
    yield title, "grows only by writing the masks", ", ".join(ends) or "not measured", ""


def _generation_rows(folder: Path) -> Iterator[Row]:
    for device in ("cpu", "cuda"):
        ratios = map(logits.ratio, _run(folder / f"logits-{device}.jsonl").records)
        yield _at_most(f"Masking logits on {device.upper()}, against the faster peer", 1, ratios)
    title, limit = "Tokens a second, against no constraint", 0.98
    if (path := folder / "throughput.jsonl").exists():
        ratio = throughput.ratio(results.load(path))
        yield title, f"≥ {limit}", figure(ratio), _verdict(ratio >= limit)
    else:
        yield title, f"≥ {limit}", "not measured", ""


def _at_most(title: str, limit: float, values: Iterable[float], note: str = "") -> Row:
    ordered = sorted(values)
    if not ordered:
        return title, f"≤ {limit}", "not measured", ""
    measured = " to ".join(dict.fromkeys([figure(ordered[0]), figure(ordered[-1])]))
    misses = sum(value > limit for value in ordered)
    count = f", in {misses} of {len(ordered)}" if misses and len(ordered) > 1 else ""
    return title, f"≤ {limit}", measured + note, _verdict(not misses) + count


def _verdict(is_met: bool) -> str:
    return "yes" if is_met else "**no**"


def _run(path: Path) -> results.Run:
    return results.load(path) if path.exists() else results.Run({}, [])
