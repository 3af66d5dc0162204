"""The command line of the healing benchmarks."""

import json
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated

import typer

from perf.healing import cost, indented, reach, texts
from perf.vocabularies import NAMES, sources

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
RESULTS = Path(__file__).parents[1] / "results"
MODELS = {"GPT-2": "openai-community/gpt2", "SmolLM2": "HuggingFaceTB/SmolLM2-135M-Instruct"}

Texts = Annotated[
    Path,
    typer.Option("--texts", exists=True, envvar="PERF_TEXTS", help=f"Debian's {texts.PACKAGES}, unpacked."),
]
Vocabularies = Annotated[
    Path,
    typer.Option(exists=True, envvar="PERF_VOCABULARIES", help="The folder that perf/vocabularies.py fills."),
]
Names = Annotated[list[str] | None, typer.Option("--name", help="Take this vocabulary. May be repeated.")]
Results = Annotated[Path, typer.Option(envvar="PERF_RESULTS", help="Where results are kept.")]


@app.command("reach")
def measure_reach(folder: Texts, vocabularies: Vocabularies, names: Names = None, cuts: int = 2000) -> None:
    """At how many cuts each mode puts the uncut text's own tokens out of reach. Needs no model."""
    print(
        reach.table({name: sources(vocabularies)[name] for name in names or NAMES}, texts.cuts(folder, cuts))
    )


@app.command("cost")
def measure_cost(folder: Texts, vocabularies: Vocabularies, names: Names = None, cuts: int = 600) -> None:
    """Wall-clock time to heal a list of ids and fill its first mask. Needs no model."""
    for name in names or ("gpt2", "llama3"):
        print(f"{name}\n\n{cost.table(sources(vocabularies)[name], texts.cuts(folder, cuts))}\n")


@app.command("indented")
def measure_indented(vocabularies: Vocabularies, names: Names = None, cuts: int = 1000) -> None:
    """Time to heal indented code and fill its first mask, from a cold start. Needs no model."""
    chosen = names or ("llama3", "gpt2", "mistral-v1")
    print(indented.table({name: sources(vocabularies)[name] for name in chosen}, cuts))


@app.command()
def accuracy(folder: Texts, cuts: int = 2000, peer_cuts: int = 96, results: Results = RESULTS) -> None:
    """Next-byte accuracy and 16-byte matches with real models. A stopped run resumes."""
    from perf.healing import report
    from perf.healing.accuracy import records

    sample = texts.cuts(folder, cuts)
    runs = _run(results, "accuracy", cuts, lambda *loaded, first: records(*loaded, sample, first, peer_cuts))

    print(report.accuracy(runs))


@app.command()
def extraction(prompts: int = 160, results: Results = RESULTS) -> None:
    """The share of fields right, from prompts that stop inside a string. A stopped run resumes."""
    from perf.healing import report
    from perf.healing.extraction import records

    runs = _run(results, "extraction", prompts, lambda *loaded, first: records(*loaded, prompts, first))

    print(report.extraction(runs))


def _run(
    results: Path, name: str, count: int, records: Callable[..., Iterable[dict]]
) -> dict[str, list[dict]]:
    """The first `count` records for each model. Only those that are not on disk yet are computed."""
    runs = {}
    for label, source in MODELS.items():
        path = results / "healing" / f"{name}-{label}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            if (done := len(path.read_text(encoding="utf-8").splitlines())) < count:
                for record in records(*_load(source), first=done):
                    print(json.dumps(record), file=file, flush=True)
        runs[label] = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()[:count]]
    return runs


def _load(source: str) -> tuple:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(source)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    return AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32), tokenizer


if __name__ == "__main__":
    app()
