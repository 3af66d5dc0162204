"""`lmfe-heal bench`."""

import json
import sys
from collections.abc import Iterator
from dataclasses import asdict
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.table import Column, Table

from lmfe_heal.cli.timing.engines import OURS, installed_engines
from lmfe_heal.cli.timing.startup import Subject
from lmfe_heal.cli.timing.worker import JobError

_TIMES = {"load": "load", "set_up": "tree", "first_mask": "first mask", "step": "step", "total": "total"}


def bench(
    sources: Annotated[
        list[str], typer.Argument(metavar="SOURCE...", help="Hub ids, model folders or tokenizer files.")
    ],
    peers: Annotated[bool, typer.Option(help="Also time the peers that are installed.")] = True,
    eos_token_id: Annotated[
        int | None, typer.Option(min=0, metavar="ID", help="The end token, if the tokenizer names none.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with times in seconds.")] = False,
) -> None:
    """Time start-up on your tokenizers, up to a first finished document of two strings.

    Each row has a new process with one thread, and imports are not timed. "cold" starts from SOURCE with an
    empty disk cache, "warm" with what the cold start left there, and "pieces" from a list of each token's
    bytes. A cold load includes building the tree for the cache. Your own cache is left alone.
    """
    subjects = {source: Subject(source, eos_token_id=eos_token_id) for source in sources}
    engines = installed_engines() if peers else [OURS]
    reports = []
    for source, subject in subjects.items():
        print(f"timing {source!r}", file=sys.stderr)
        report = {
            "source": source,
            "tokens": len(subject.table.pieces),
            "runs": list(_runs(subject, engines)),
        }
        reports.append(report)
        if not as_json:
            _print_table(report)
    if as_json:
        print(json.dumps(reports, indent=2))


def _runs(subject: Subject, engines: list[str]) -> Iterator[dict[str, Any]]:
    for start, times in zip(("cold", "warm"), subject.cold_and_warm(), strict=True):
        yield {"engine": OURS, "start": start, **asdict(times)}
    for engine in engines:
        try:
            outcome = asdict(subject.from_pieces(engine))
        except JobError as error:
            if engine == OURS:
                raise
            outcome = {"error": str(error)}
        yield {"engine": engine, "start": "pieces", **outcome}


def _print_table(report: dict[str, Any]) -> None:
    table = Table(
        Column("engine", no_wrap=True),
        Column("start", no_wrap=True),
        *(Column(title, justify="right", overflow="fold") for title in _TIMES.values()),
        box=None,
        pad_edge=False,
    )
    for run in report["runs"]:
        table.add_row(run["engine"], run["start"], *(_milliseconds(run.get(key)) for key in _TIMES))
    print(f"{report['source']!r}: {report['tokens']:,} tokens, times in ms")
    Console(markup=False, highlight=False).print(table)
    for run in report["runs"]:
        if "error" in run:
            print(f"{run['engine']} failed: {run['error']!r}")


def _milliseconds(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    return f"{seconds * 1000:.3f}" if seconds < 0.001 else f"{seconds * 1000:.1f}"
