"""Running an extraction on a server: many records at once, with results in order."""

import os
from collections import deque
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import typer

from lmfe_heal.cli.extract.extraction import BatchGenerator, Extraction
from lmfe_heal.cli.extract.job import Batches
from lmfe_heal.cli.extract.reading.records import Record
from lmfe_heal.cli.extract.writing.rows import Line
from lmfe_heal.cli.models import EngineName
from lmfe_heal.errors import UsageError
from lmfe_heal.generation.result import unless_failed
from lmfe_heal.parsers.regex.parser import RegexRecognizer
from lmfe_heal.serving.errors import PassingError, ServerError

CONCURRENCY, _TIMEOUT, _RETRIES = 32, 300, 4
_AHEAD = 32
"""For each request in flight, how many records may wait in memory behind a slow one."""

ServerOption = Annotated[
    str | None,
    typer.Option(metavar="URL", help="Use this server: lmfe-heal serve, or vLLM with the plug-in."),
]
TokenizerOption = Annotated[
    str | None, typer.Option(metavar="ID|FOLDER", help="A vLLM server's tokenizer, if its path is not here.")
]
ApiKeyOption = Annotated[
    str | None,
    typer.Option(metavar="KEY", help="The server's key. By default $VLLM_API_KEY or $LMFE_HEAL_API_KEY."),
]
ConcurrencyOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help=f"Requests in flight; {CONCURRENCY} by default.")
]
TimeoutOption = Annotated[
    float | None,
    typer.Option(metavar="SECONDS", help=f"How long the server may be silent; {_TIMEOUT} by default."),
]
RetriesOption = Annotated[
    int | None,
    typer.Option(min=0, metavar="N", help=f"How often a request is sent again; {_RETRIES} by default."),
]


def connect(
    url: str | None, model: str | None, engine: EngineName, **options: Any
) -> tuple[BatchGenerator | None, str | None]:
    """The server, if one is named, and the name of the model. An option of None is left unset."""
    given = {name: value for name, value in options.items() if value is not None}
    if url is None:
        if given:
            raise UsageError(f"--{next(iter(given)).replace('_', '-')} goes with --server")
        return None, model
    if engine not in (EngineName.transformers, EngineName.vllm):  # The first is the default.
        raise UsageError(f"--server runs its own engine, so it can't go with --engine {engine.value}")
    try:
        from lmfe_heal.cli.extract.client import connect_to
    except ModuleNotFoundError as error:
        raise UsageError(f"--server needs {error.name}: install lmfe-heal[vllm-client]") from error
    key = os.environ.get("VLLM_API_KEY") or os.environ.get("LMFE_HEAL_API_KEY")
    defaults: dict[str, Any] = {
        "api_key": key,
        "concurrency": CONCURRENCY,
        "timeout": _TIMEOUT,
        "retries": _RETRIES,
    }
    return connect_to(url, model, **defaults | given)


def batches(
    extraction: Extraction, server: BatchGenerator, size: int, concurrency: int, records: Iterator[Record]
) -> Batches:
    """A slow record holds up the writing of later ones, but not their requests."""
    _probe(extraction, server)
    lines: list[Line] = []
    try:
        for line in _in_order(partial(_line, extraction, server), records, concurrency):
            lines.append(line)
            if len(lines) == size:
                yield lines
                lines = []
    except (ServerError, KeyboardInterrupt):
        yield lines
        raise
    if lines:
        yield lines


def _in_order(run: partial[Line], records: Iterator[Record], concurrency: int) -> Iterator[Line]:
    """Not `imap`, which would read all the records into memory."""
    # Its threads are daemons, so an interrupt waits for none.
    from multiprocessing.pool import AsyncResult, ThreadPool

    waiting: deque[AsyncResult[Line]] = deque()
    with ThreadPool(concurrency) as pool:
        for record in records:
            waiting.append(pool.apply_async(run, (record,)))
            while waiting and (waiting[0].ready() or len(waiting) == _AHEAD * concurrency):
                yield waiting.popleft().get()
        while waiting:
            yield waiting.popleft().get()


def _line(extraction: Extraction, server: BatchGenerator, record: Record) -> Line:
    """Raises for a fault of the server's, so that a resumed run takes the record again.

    The record is blamed only if it fails twice over, and both times the server answers another request.
    """
    for _ in range(2):
        results = extraction.results(server, [record])
        error = results[0].error if results else None
        if not isinstance(error, ServerError):
            break
        if not isinstance(error, PassingError):
            raise error
        _probe(extraction, server)
    return extraction.lines([record], results)[0]


def _probe(extraction: Extraction, server: BatchGenerator) -> None:
    """Raises if the server is down, or would refuse every record."""
    prompt = [{"role": "user", "content": "a"}] if extraction.chat else "\n"
    options = extraction.options | {"heal": 0, "prefill": "", "describe": False}
    unless_failed(server.generate_batch([prompt], RegexRecognizer("a"), **options)[0])
    if extraction.source_field is None:  # No made-up source is sure to have the quotes that a schema needs.
        options |= {"max_tokens": 1, "on_limit": "cut"}
        unless_failed(server.generate_batch([prompt], extraction.parser, **options)[0])
