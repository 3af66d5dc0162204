"""The command and its options."""

import re
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from lmfe_heal.cli import constraints, inputs, models
from lmfe_heal.cli.extract import remote
from lmfe_heal.cli.extract.extraction import Extraction
from lmfe_heal.cli.extract.job import Job, Runner, batches
from lmfe_heal.cli.extract.keys import job_key
from lmfe_heal.cli.extract.output import is_output, open_output
from lmfe_heal.cli.extract.reading.source import RecordFormat, Source
from lmfe_heal.cli.extract.template import PromptTemplate
from lmfe_heal.cli.extract.writing.columns import columns_for
from lmfe_heal.cli.terminal import report
from lmfe_heal.errors import UsageError
from lmfe_heal.healing.modes import parse_mode

_COUNTED = {"stop": "finished", "closed": "closed early", "length": "cut off", "error": "failed"}
_INPUT_HELP = "The records: JSONL, JSON, CSV or Parquet, a folder of text files, or - for stdin."
_OUTPUT_HELP = "Where results go: .csv, .tsv, .parquet, or else JSONL. An unfinished file is resumed."


@constraints.with_schema_options
def extract(
    source: Annotated[Path, typer.Argument(metavar="INPUT", help=_INPUT_HELP)],
    prompt: Annotated[
        str | None, typer.Option(metavar="TEMPLATE", help="The prompt, with {name} for a record's field.")
    ] = None,
    prompt_file: Annotated[Path | None, typer.Option(metavar="FILE", help="The same, from a file.")] = None,
    schema: constraints.SchemaOption = None,
    regex: constraints.RegexOption = None,
    grammar: constraints.GrammarOption = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help=_OUTPUT_HELP)] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Start --output afresh.")] = False,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="FIELD", help="Copy this field to the results. Repeatable.")
    ] = None,
    prefill_column: Annotated[
        str | None, typer.Option(metavar="FIELD", help="The field that holds the start of the answer.")
    ] = None,
    format: Annotated[
        RecordFormat | None, typer.Option(help="INPUT's format. By default its name says.")
    ] = None,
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
    retry_failed: Annotated[
        bool, typer.Option("--retry-failed", help="Run the failed and cut-off records of --output again.")
    ] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Take only the first N records.")
    ] = None,
    system: Annotated[
        str | None, typer.Option(metavar="TEXT", help="A system message for each chat.")
    ] = None,
    source_field: Annotated[
        str | None, typer.Option("--source", metavar="FIELD", help="The field that quotes must stand in.")
    ] = None,
    confidence: Annotated[
        bool, typer.Option("--confidence", help="Give the model's probability for each value.")
    ] = False,
    *,
    schema_options: constraints.SchemaOptions,
) -> None:
    """Run a prompt on each record of a file, and write a result for each, in order."""
    parse_mode(heal)
    parser = constraints.read_parser(schema, regex, grammar, schema_options)
    if parser is None:
        raise UsageError("give --schema, --regex or --grammar, to say what to extract")
    if retry_failed and (output is None or overwrite):
        raise UsageError("--retry-failed needs the --output of an earlier run, without --overwrite")
    if system is not None and not chat:
        raise UsageError("--system is for a chat; with --no-chat, put its text into the prompt")
    constraints.check_source(parser, source_field)
    template = _read_template(prompt, prompt_file, chat=chat)
    records = Source(
        path=source, format=format, delimiter=_read_delimiter(delimiter), is_output=partial(is_output, output)
    )
    if output is not None and records.reads(output):
        raise UsageError("--output is the file of records itself; name another")
    client, model = remote.connect(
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
        system=system,
        parser=parser,
        job_key=job_key(
            parser,
            model or models.DEFAULT_MODEL,
            describe=describe,
            confidence=confidence,
            **schema_options.changing_values(),
        ),
        chat=chat,
        prefill_field=prefill_column,
        source_field=source_field,
        kept=list(dict.fromkeys(["path"] * records.has_text_files + (keep or []))),
        options={
            "describe": describe,
            "heal": heal,
            "max_tokens": max_tokens,
            "on_limit": on_limit.value,
            "temperature": temperature,
            "seed": seed,
            **({"confidence": True} if confidence else {}),
        },
    )

    def start() -> Runner:
        generator = client or models.load(model, engine, batch_size)
        extraction.check(generator)
        if client:
            return partial(remote.batches, extraction, client, batch_size, concurrency or remote.CONCURRENCY)
        return partial(batches, extraction, generator, batch_size)

    total = records.survey(extraction.fields, limit)
    job = Job(
        extraction=extraction, source=records, output_path=output, limit=limit, retry_failed=retry_failed
    )
    columns = columns_for(parser, extraction.kept, confidence=confidence)
    with open_output(output, columns, overwrite=overwrite) as results:
        job.run(results, total, start)
    report(_summary(job.counts))
    raise typer.Exit(1 if job.counts["length"] or job.counts["error"] else 0)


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


def _summary(counts: Counter[str]) -> str:
    parts = [f"{counts[reason]} {words}" for reason, words in _COUNTED.items()]
    return f"{counts.total()} records: {', '.join(parts)}"
