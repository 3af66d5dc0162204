"""The command's options, and its loop over batches."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from lmfe_heal.cli import inputs, models
from lmfe_heal.cli.extract import remote
from lmfe_heal.cli.extract.extraction import Extraction
from lmfe_heal.cli.extract.output import open_output
from lmfe_heal.cli.extract.records import RecordFormat, read_records
from lmfe_heal.cli.extract.template import PromptTemplate
from lmfe_heal.cli.terminal import report
from lmfe_heal.errors import UsageError
from lmfe_heal.healing.modes import parse_mode

_COUNTED = {"stop": "finished", "closed": "closed early", "length": "cut off", "error": "failed"}


def extract(
    source: Annotated[Path, typer.Argument(metavar="FILE", help="The records, as JSONL or CSV in UTF-8.")],
    prompt: Annotated[
        str | None, typer.Option(metavar="TEMPLATE", help="The prompt, with {name} for a record's field.")
    ] = None,
    prompt_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The same, from a file.")] = None,
    schema: inputs.SchemaOption = None,
    regex: inputs.RegexOption = None,
    grammar: inputs.GrammarOption = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="FILE", help="Where results go. An unfinished file is resumed."
        ),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start --output afresh.")] = False,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Copy this field to the results. Repeatable.")
    ] = None,
    prefill_column: Annotated[
        str | None, typer.Option(metavar="FIELD", help="The field that holds the start of the answer.")
    ] = None,
    format: Annotated[RecordFormat | None, typer.Option(help="By default, FILE's name says.")] = None,
    delimiter: Annotated[
        str | None,
        typer.Option(metavar="CHARACTER", help="For CSV. By default , ; | or a tab, as in the header."),
    ] = None,
    chat: Annotated[bool, typer.Option(help="Send each prompt as a user's message.")] = True,
    describe: inputs.DescribeOption = True,
    model: models.ModelOption = None,
    engine: models.EngineOption = models.EngineName.transformers,
    batch_size: Annotated[int, typer.Option(min=1, metavar="N", help="How many records run together.")] = 16,
    heal: inputs.HealOption = "auto",
    max_tokens: inputs.MaxTokensOption = 1024,
    on_limit: inputs.OnLimitOption = inputs.OnLimit.cut,
    temperature: inputs.TemperatureOption = 0,
    seed: inputs.SeedOption = None,
    server: remote.ServerOption = None,
    tokenizer: remote.TokenizerOption = None,
    api_key: remote.ApiKeyOption = None,
    concurrency: remote.ConcurrencyOption = None,
    timeout: remote.TimeoutOption = None,
    retries: remote.RetriesOption = None,
) -> None:
    """Run a prompt on each record of a file, and write one line of JSON for each, in order."""
    parse_mode(heal)
    parser = inputs.read_parser(schema, regex, grammar)
    if parser is None:
        raise UsageError("give --schema, --regex or --grammar, to say what to extract")
    if output is not None and output.exists() and source.exists() and output.samefile(source):
        raise UsageError("--output is the file of records itself; name another")
    template = _read_template(prompt, prompt_file, chat=chat)
    client, model = models.connect(
        server,
        model,
        engine,
        tokenizer=tokenizer,
        api_key=api_key,
        concurrency=concurrency,
        timeout=timeout,
        retries=retries,
    )
    extraction = Extraction(
        template=template,
        parser=parser,
        model=model or models.DEFAULT_MODEL,
        chat=chat,
        prefill_column=prefill_column,
        kept=keep or [],
        options={
            "describe": describe,
            "heal": heal,
            "max_tokens": max_tokens,
            "on_limit": on_limit.value,
            "temperature": temperature,
            "seed": seed,
        },
    )
    records = read_records(source, extraction.fields, format, _read_delimiter(delimiter))

    with open_output(output, [extraction.key(record) for record in records], overwrite=overwrite) as results:
        if done := results.counts.total():
            report(f"{output} has {done} of {len(records)} results already")
        if done < len(records):
            generator = client or models.load(model, engine, batch_size)
            extraction.check(generator)
            work = (generator, records[done:], done + 1, batch_size)
            if client:
                batches = remote.batches(extraction, *work, concurrency or remote.CONCURRENCY)
            else:
                batches = extraction.batches(*work)
            with _progress(done, len(records)) as show, closing(batches):
                for lines in batches:
                    results.write(lines)
                    for line in lines:
                        if "error" in line:
                            report(f"{source}, line {line['line']}: {line['error']}")
                    show(results.counts.total())
    report(_summary(results.counts))
    raise typer.Exit(1 if results.counts["length"] or results.counts["error"] else 0)


def _read_template(prompt: str | None, file: Path | None, *, chat: bool) -> PromptTemplate:
    if prompt is not None and file is None:
        return PromptTemplate(prompt)
    if prompt is None and file is not None:
        text = inputs.read_file(file, "the prompt")
        # The last newline is the editor's. In a chat so are blank lines; a raw prompt may mean to end in one.
        return PromptTemplate(re.sub(r"\n\s*\Z", "", text) if chat else text.removesuffix("\n"))
    raise UsageError("give either --prompt or --prompt-file, with {name} for each field that it uses")


def _read_delimiter(option: str | None) -> str | None:
    delimiter = "\t" if option in ("\\t", "tab") else option
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '" \r\n'):
        raise UsageError(f"--delimiter must be one character, and no quote, space or line break: {option!r}")
    return delimiter


@contextmanager
def _progress(done: int, total: int) -> Iterator[Callable[[int], None]]:
    """A bar on a terminal, and a line for each batch in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda count: report(f"{count} of {total} records")
        return
    columns = (BarColumn(), MofNCompleteColumn(), "records", TimeRemainingColumn())
    with Progress(*columns, console=console, redirect_stdout=False, transient=True) as progress:
        task = progress.add_task("", completed=done, total=total)
        yield lambda count: progress.update(task, completed=count)


def _summary(counts: Counter[str]) -> str:
    parts = [f"{counts[reason]} {words}" for reason, words in _COUNTED.items()]
    return f"{counts.total()} records: {', '.join(parts)}"
