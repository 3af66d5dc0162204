"""The command line of the benchmarks."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import Annotated, Any, Literal

import typer

from lmfe_heal.cli.timing.engines import ENGINES, OURS
from perf import (
    budget,
    combinators,
    conformance,
    filters,
    limits,
    logits,
    maskbench,
    memory,
    report,
    scaling,
    server_load,
    startup,
    stress,
    throughput,
    walks,
)
from perf import options as o
from perf.corpus import Sample
from perf.corpus import read as read_corpus
from perf.plans import PLANS, SHORT, STEPPING
from perf.replay import PASS, REFUSED
from perf.results import load, save
from perf.tables import duration, failures_by_cause
from perf.vocabularies import sources

app = typer.Typer(
    help="Benchmarks beside the peers. docs/performance.md has the method.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)


@app.command("all")
def run_all(
    corpus: o.Corpus,
    vocabularies: o.Vocabularies,
    long: Annotated[bool, typer.Option("--long", help="Take hours, for larger samples.")] = False,
    results: o.Results = o.RESULTS,
    page: o.Page = o.PAGE,
) -> None:
    """Run every timed part, and write the report."""
    plan = PLANS["long" if long else "short"]
    with _part("startup"):
        for name in plan.vocabularies:
            startup.run(name, sources(vocabularies)[name], [*ENGINES], results, repeats=plan.repeats)
    with _part("filters"):
        filters.run(vocabularies, results)
    with _part("logits"):
        logits.run(vocabularies, results, batches=plan.batches, dtypes=logits.DTYPES, device="cpu")
    with _part("throughput"):
        throughput.run(throughput.MODEL, results, pairs=plan.pairs, tokens=throughput.TOKENS)
    with _part("scaling"):
        scaling.run(STEPPING, vocabularies, results, timeout=plan.scaling_timeout)
    with _part("limits"):
        limits.run(vocabularies, results)
    with _part("memory"):
        memory.run(corpus, vocabularies, Sample(), results)
    with _part("stress"):
        stress.run(vocabularies, results)
    with _part(f"combinators --share {plan.combinators_share}"):
        combinators.run(corpus, vocabularies, Sample(share=plan.combinators_share), results)
    with _part(f"server-load --seeds {plan.seeds}"):
        server_load.run(corpus, vocabularies, results, seeds=plan.seeds)
    for tier in plan.tiers:
        for engine in (OURS, *tier.peers):
            with _part(f"maskbench --engine {engine} --share {tier.share} --timeout {tier.timeout}"):
                maskbench.run(engine, corpus, vocabularies, tier.sample, results, timeout=tier.timeout)
    write_report(results, page)


@app.command("report")
def write_report(results: o.Results = o.RESULTS, page: o.Page = o.PAGE) -> None:
    """Write the kept results into the page, and draw its plots."""
    print(report.write(results, page))


@app.command("maskbench")
def run_maskbench(
    corpus: o.Corpus,
    vocabularies: o.Vocabularies,
    engines: o.Engines = None,
    every: o.Every = 1,
    share: o.Share = 1.0,
    seed: int = 0,
    names: o.Names = None,
    timeout: o.Timeout = 20,
    examples: o.Examples = 5,
    run: Annotated[bool, typer.Option(help="With --no-run, only show the kept results.")] = True,
    results: o.Results = o.RESULTS,
) -> None:
    """Replay MaskBench, by default with this library and llguidance."""
    sample = Sample(every, share, seed, tuple(names or ()))
    for engine in (engines or [OURS, "llguidance"]) if run else []:
        maskbench.run(engine, corpus, vocabularies, sample, results, timeout=timeout)
    comparison = maskbench.Comparison(results / "maskbench" / sample.label)
    if not comparison.size:
        raise typer.BadParameter("there are no results for this sample")
    print(comparison.report())
    if OURS in comparison.replays:
        for title, measure in {"steps": maskbench.steps, "first masks": maskbench.first_mask}.items():
            print(f"\nOur slowest {title}:")
            for time, name in comparison.slowest(measure, examples):
                print(f"{duration(time):>10}  {name}")
        _show_failures([vars(replay) for replay in comparison.replays[OURS].values()], examples)


@app.command("server-load")
def run_server_load(
    corpus: o.Corpus,
    vocabularies: o.Vocabularies,
    seeds: Annotated[int, typer.Option(min=1, help="Each draws other schemas and words.")] = SHORT.seeds,
    results: o.Results = o.RESULTS,
) -> None:
    """Time rounds of 256 live sequences over 200 schemas, beside llguidance."""
    server_load.run(corpus, vocabularies, results, seeds=seeds)
    print(server_load.report(load(results / "server-load.jsonl")))


@app.command("combinators")
def run_combinators(
    corpus: o.Corpus,
    vocabularies: o.Vocabularies,
    share: o.Share = SHORT.combinators_share,
    seed: int = 0,
    results: o.Results = o.RESULTS,
) -> None:
    """Time MaskBench's schemas inside each combinator, beside the same schemas alone."""
    combinators.run(corpus, vocabularies, Sample(share=share, seed=seed), results)
    print(combinators.report(load(results / "combinators.jsonl")))


@app.command("stress")
def run_stress(
    vocabularies: o.Vocabularies,
    match: Annotated[str, typer.Option(help="Take the cases whose part and name hold this.")] = "",
    results: o.Results = o.RESULTS,
) -> None:
    """Time sets, dicts and texts as they grow (the part "growing"), and token budgets ("tight")."""
    stress.run(vocabularies, results, match=match)
    run = load(results / "stress.jsonl")
    if not run.records:
        raise typer.BadParameter("no cases were found: see --match")
    print(stress.report(run))


@app.command("startup")
def run_startup(
    vocabularies: o.Vocabularies,
    names: o.VocabularyNames = None,
    engines: o.Engines = None,
    repeats: Annotated[int, typer.Option(min=1)] = SHORT.repeats,
    results: o.Results = o.RESULTS,
) -> None:
    """Time start-up from a piece list, and from a file with a cold and a warm cache."""
    for name in names or SHORT.vocabularies:
        startup.run(name, sources(vocabularies)[name], engines or [*ENGINES], results, repeats=repeats)
    print(startup.report(startup.load(results)))


@app.command("filters")
def run_filters(vocabularies: o.Vocabularies, results: o.Results = o.RESULTS) -> None:
    """Time start-up from an ExLlamaV2 tokenizer."""
    filters.run(vocabularies, results)
    print(filters.report(load(results / "filters.jsonl")))


@app.command("scaling")
def run_scaling(
    vocabularies: o.Vocabularies,
    engines: o.Engines = None,
    timeout: o.Timeout = SHORT.scaling_timeout,
    results: o.Results = o.RESULTS,
) -> None:
    """Time ten times the usual length, nesting, key count and enum size."""
    scaling.run(engines or STEPPING, vocabularies, results, timeout=timeout)
    print(scaling.report(scaling.load(results)))


@app.command("logits")
def run_logits(
    vocabularies: o.Vocabularies,
    batches: Annotated[list[int] | None, typer.Option("--batch", min=1)] = None,
    dtypes: Annotated[list[str] | None, typer.Option("--dtype")] = None,
    device: str = "cpu",
    results: o.Results = o.RESULTS,
) -> None:
    """Time applying masks to logits."""
    logits.run(
        vocabularies, results, batches=batches or SHORT.batches, dtypes=dtypes or logits.DTYPES, device=device
    )
    print(logits.report(load(results / f"logits-{device}.jsonl")))


@app.command("throughput")
def run_throughput(
    model: str = throughput.MODEL,
    pairs: Annotated[int, typer.Option(min=1)] = SHORT.pairs,
    tokens: Annotated[int, typer.Option(min=1)] = throughput.TOKENS,
    results: o.Results = o.RESULTS,
) -> None:
    """Time a real model with a schema and without."""
    throughput.run(model, results, pairs=pairs, tokens=tokens)
    print(throughput.report(load(results / "throughput.jsonl")))


@app.command("limits")
def run_limits(vocabularies: o.Vocabularies, results: o.Results = o.RESULTS) -> None:
    """Feed large and hostile schemas and patterns, and show the slowest step and the memory of each."""
    limits.run(vocabularies, results)
    print(limits.report(load(results / "limits.jsonl")))


@app.command("memory")
def run_memory(
    corpus: o.Corpus, vocabularies: o.Vocabularies, every: o.Every = 1, results: o.Results = o.RESULTS
) -> None:
    """Replay MaskBench in one process, and show how much it grows."""
    memory.run(corpus, vocabularies, Sample(every), results)
    print(memory.report(load(results / "memory.jsonl")))


@app.command("conformance")
def run_conformance(
    vocabularies: o.Vocabularies,
    suite: Annotated[
        Path | None, typer.Option(exists=True, help="A JSON-Schema-Test-Suite checkout.")
    ] = None,
    hard_cases: Annotated[Path | None, typer.Option(exists=True, help="A JSON list of hard cases.")] = None,
    match: Annotated[str, typer.Option(help="Take the groups whose name holds this.")] = "",
    timeout: o.Timeout = 20,
    examples: o.Examples = 5,
    results: o.Results = o.RESULTS,
) -> None:
    """Replay the official test suite, a list of {id, schema or regex, accept, reject}, or both."""
    groups = [
        *(conformance.suite_groups(suite) if suite else []),
        *(conformance.hard_groups(hard_cases) if hard_cases else []),
    ]
    groups = [group for group in groups if match in group.name]
    if not groups:
        raise typer.BadParameter("no groups were found: see --suite, --hard-cases and --match")
    conformance.run(groups, vocabularies, results, timeout=timeout)
    run = load(results / "conformance.jsonl")
    print(conformance.report(run))
    _show_failures(run.records, examples)


@app.command("walks")
def run_walks(
    corpus: o.Corpus,
    count: Annotated[int, typer.Option("--walks", min=1, help="For each schema.")] = 4,
    max_tokens: Annotated[int | None, typer.Option(help="The matcher's token budget.")] = None,
    every: o.Every = 1,
    share: o.Share = 1.0,
    seed: int = 0,
    names: o.Names = None,
    timeout: o.Timeout = 20,
    examples: o.Examples = 5,
    results: o.Results = o.RESULTS,
) -> None:
    """Walk each schema's masks at random, to find dead ends and invalid documents."""
    entries = read_corpus(corpus, Sample(every, share, seed, tuple(names or ())))
    records = walks.walk_all(entries, walks=count, seed=seed, max_tokens=max_tokens, timeout=timeout)
    save(results / "walks.jsonl", {"walks": count, "seed": seed, "max_tokens": max_tokens}, records)
    run = load(results / "walks.jsonl")
    print(walks.report(run))
    _show_failures(run.records, examples)


@app.command("budget")
def run_budget(
    part: Literal["start", "replay", "sample", "cost"],
    corpus: o.Corpus,
    vocabularies: o.Vocabularies,
    ample: Annotated[int, typer.Option(help="For cost: the tokens given beyond the instance's own.")] = 4096,
    every: o.Every = 1,
    names: o.Names = None,
    timeout: o.Timeout = 20,
    examples: o.Examples = 5,
    results: o.Results = o.RESULTS,
) -> None:
    """Start, replay or sample under an instance's length plus 8, or time an ample budget beside none."""
    entries = read_corpus(corpus, Sample(every, names=tuple(names or ())))
    path = results / f"budget-{part}.jsonl"
    records = budget.measure_all(entries, vocabularies, part=part, ample=ample, timeout=timeout)
    save(path, {"part": part, "ample": ample}, records)
    run = load(path)
    print(budget.report(run))
    _show_failures([record for record in run.records if record["outcome"] != REFUSED], examples)


def _show_failures(records: list[dict[str, Any]], examples: int) -> None:
    failures = [record for record in records if record["outcome"] != PASS]
    print(f"\nOur failures: {len(failures)}\n{failures_by_cause(failures, examples=examples)}")


@contextmanager
def _part(command: str) -> Iterator[None]:
    print(f"python -m perf {command}", file=sys.stderr)
    began = monotonic()
    yield
    print(f"    took {monotonic() - began:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    app()
