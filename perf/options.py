"""The options that the benchmarks' commands share."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import Annotated

import typer

from lmfe_heal.cli.timing.engines import ENGINES
from perf.vocabularies import NAMES

RESULTS = Path(__file__).parent / "results"
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def _among(choices: Collection[str]) -> Callable[[list[str] | None], list[str] | None]:
    def check(given: list[str] | None) -> list[str] | None:
        if unknown := set(given or []).difference(choices):
            raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(choices)}")
        return given

    return check


Corpus = Annotated[
    Path,
    typer.Option(exists=True, envvar="PERF_CORPUS", help="MaskBench's data folder, or a .jsonl.gz of it."),
]
Vocabularies = Annotated[
    Path,
    typer.Option(
        exists=True, envvar="PERF_VOCABULARIES", help="From `python -m perf.vocabularies fetch FOLDER`."
    ),
]
Results = Annotated[Path, typer.Option(envvar="PERF_RESULTS", help="Where results are kept.")]
Page = Annotated[Path, typer.Option(exists=True, dir_okay=False, help="The page that takes the tables.")]
Engines = Annotated[
    list[str] | None, typer.Option("--engine", callback=_among(ENGINES), help="May be repeated.")
]
VocabularyNames = Annotated[
    list[str] | None, typer.Option("--vocabulary", callback=_among(NAMES), help="May be repeated.")
]
Every = Annotated[int, typer.Option(min=1, help="Take every Nth schema.")]
Share = Annotated[float, typer.Option(min=0, max=1, help="Take a seeded random share of the schemas.")]
Names = Annotated[list[str] | None, typer.Option("--name", help="Take this schema. May be repeated.")]
Timeout = Annotated[float, typer.Option(min=0, help="Seconds for one schema.")]
Examples = Annotated[int, typer.Option(min=0, help="How many failures to show for each cause.")]
