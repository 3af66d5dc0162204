"""The command line of the benchmarks."""

from pathlib import Path
from typing import Annotated

import typer

from lmfe_heal.cli.timing.engines import ENGINES, OURS
from perf import maskbench
from perf.corpus import Sample
from perf.replay import PASS
from perf.tables import duration, failures_by_cause

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
RESULTS = Path(__file__).parent / "results"


def _known(engines: list[str] | None) -> list[str] | None:
    if unknown := set(engines or []) - ENGINES.keys():
        raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(ENGINES)}")
    return engines


Corpus = Annotated[
    Path,
    typer.Option(exists=True, envvar="PERF_CORPUS", help="MaskBench's data folder, or a .jsonl.gz of it."),
]
Vocabularies = Annotated[
    Path, typer.Option(envvar="PERF_VOCABULARIES", help="The folder that perf/vocabularies.py fills.")
]
Results = Annotated[Path, typer.Option(envvar="PERF_RESULTS", help="Where results are kept.")]
Engines = Annotated[list[str] | None, typer.Option("--engine", callback=_known, help="May be repeated.")]
Every = Annotated[int, typer.Option(min=1, help="Take every Nth schema.")]
Share = Annotated[float, typer.Option(min=0, max=1, help="Take a seeded random share of the schemas.")]
Names = Annotated[list[str] | None, typer.Option("--name", help="Take this schema. May be repeated.")]
Timeout = Annotated[float, typer.Option(help="Seconds for one schema.")]
Examples = Annotated[int, typer.Option(help="How many failures to show for each cause.")]


@app.callback()
def main() -> None:
    """Benchmarks beside the peers. docs/performance.md has the method."""


@app.command("maskbench")
def replay_maskbench(
    corpus: Corpus,
    vocabularies: Vocabularies,
    engines: Engines = None,
    every: Every = 1,
    share: Share = 1.0,
    seed: int = 0,
    names: Names = None,
    timeout: Timeout = 20,
    examples: Examples = 5,
    run: Annotated[bool, typer.Option(help="With --no-run, only show the kept results.")] = True,
    results: Results = RESULTS,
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
        failures = [vars(replay) for replay in comparison.replays[OURS].values() if replay.outcome != PASS]
        print(f"\nOur failures: {len(failures)}\n{failures_by_cause(failures, examples=examples)}")


if __name__ == "__main__":
    app()
