"""Running an extraction on a vLLM server: many records at once, with results in order."""

from collections.abc import Generator, Sequence
from functools import partial
from typing import Annotated

import typer

from lmfe_heal.cli.extract.extraction import Extraction
from lmfe_heal.cli.extract.output import Line
from lmfe_heal.cli.extract.records import Record
from lmfe_heal.generation.wrapper import Wrapper
from lmfe_heal.serving.errors import PassingError, ServerError

CONCURRENCY = 32

ServerOption = Annotated[
    str | None, typer.Option(metavar="URL", help="Use this vLLM server, which has the plug-in.")
]
TokenizerOption = Annotated[
    str | None, typer.Option(metavar="ID|FOLDER", help="The server's tokenizer, if its own path is not here.")
]
ApiKeyOption = Annotated[
    str | None, typer.Option(metavar="KEY", help="The server's key. By default $VLLM_API_KEY.")
]
ConcurrencyOption = Annotated[
    int | None, typer.Option(min=1, metavar="N", help=f"Requests in flight; {CONCURRENCY} by default.")
]
TimeoutOption = Annotated[
    float | None, typer.Option(metavar="SECONDS", help="How long the server may be silent; 300 by default.")
]
RetriesOption = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="How often a request is sent again; 4 by default.")
]


def batches(
    extraction: Extraction,
    generator: Wrapper,
    records: Sequence[Record],
    first_number: int,
    size: int,
    concurrency: int,
) -> Generator[list[Line], None, None]:
    """A slow record holds up the writing of later ones, but not their requests."""
    from multiprocessing.pool import ThreadPool  # Its threads are daemons, so an interrupt waits for none.

    _probe(extraction, generator)
    lines: list[Line] = []
    with ThreadPool(min(concurrency, len(records))) as pool:
        try:
            for line in pool.imap(partial(_line, extraction, generator), enumerate(records, first_number)):
                lines.append(line)
                if len(lines) == size:
                    yield lines
                    lines = []
        except (ServerError, KeyboardInterrupt):
            yield lines
            raise
    if lines:
        yield lines


def _line(extraction: Extraction, generator: Wrapper, numbered: tuple[int, Record]) -> Line:
    """Raises for a fault of the server's, so that a resumed run takes the record again.

    The record is blamed only if it fails twice over, and both times the server answers another request.
    """
    number, record = numbered
    for _ in range(2):
        results = extraction.results(generator, [record], number)
        error = results[0].error if results else None
        if not isinstance(error, ServerError):
            break
        if not isinstance(error, PassingError):
            raise error
        _probe(extraction, generator)
    return extraction.lines([record], results, number)[0]


def _probe(extraction: Extraction, generator: Wrapper) -> None:
    """Raises if the server is down, or would refuse every record."""
    generator.generate("\n", extraction.parser, max_tokens=1, heal=0, prefill="")
