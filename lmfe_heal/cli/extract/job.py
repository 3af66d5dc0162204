"""One run: finds what earlier runs left to do, and does it."""

import pickle
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from lmfe_heal.cli.extract.extraction import BatchGenerator, Extraction
from lmfe_heal.cli.extract.output import Output, foreign_row
from lmfe_heal.cli.extract.progress import progress
from lmfe_heal.cli.extract.reading.records import Record
from lmfe_heal.cli.extract.reading.source import Source
from lmfe_heal.cli.extract.writing.rows import Line
from lmfe_heal.cli.terminal import report

Batches = Generator[list[Line], None, None]
Runner = Callable[[Iterator[Record]], Batches]


def batches(
    extraction: Extraction, generator: BatchGenerator, size: int, records: Iterator[Record]
) -> Batches:
    while batch := list(islice(records, size)):
        yield extraction.lines(batch, extraction.results(generator, batch))


@dataclass(kw_only=True)
class Job:
    extraction: Extraction
    source: Source
    output_path: Path | None
    limit: int | None
    retry_failed: bool

    def __post_init__(self) -> None:
        self.counts: Counter[str] = Counter()
        """How many results have each finish reason, with those of earlier runs."""

    def run(self, output: Output, total: int | None, start: Callable[[], Runner]) -> None:
        """`start` loads the model, and is not called if nothing is left to do."""
        with closing(self.source.records(self.extraction.fields)) as records, TemporaryFile() as failed:
            done = self._match(output, records, failed)
            output.resume()
            total = None if total is None else max(total, done)
            if done:
                again = f", of which {retried} run again" if (retried := done - self.counts.total()) else ""
                of_all = "" if total is None else f" of {total}"
                report(f"{self.output_path} has {done}{of_all} results already{again}")
            new = records if self.limit is None else islice(records, max(self.limit - done, 0))
            work = chain(_unpickled(failed), new)
            if first := next(work, None):
                self._write(start()(chain([first], work)), output, total)

    def _match(self, output: Output, records: Iterator[Record], failed: IO[bytes]) -> int:
        """Takes the records that have a result, and counts them. Those to run again are set aside on disk."""
        done = 0
        for done, row in enumerate(output.earlier_rows(), 1):
            if (record := next(records, None)) is None:
                raise foreign_row(self.output_path, done)
            # Its key may differ: the user may have mended the record since.
            if self.retry_failed and row.has_failed and done <= (self.limit or done):
                pickle.dump(record, failed)
            elif row.key == self.extraction.key(record):
                self.counts[row.finish_reason] += 1
            else:
                raise foreign_row(self.output_path, done)
        return done

    def _write(self, batches: Batches, output: Output, total: int | None) -> None:
        with progress(self.counts.total(), total) as show, closing(batches):
            for lines in batches:
                output.write(lines)
                for line in lines:
                    self.counts[line["finish_reason"]] += 1
                    if "error" in line:
                        place = self.source.place(line["line"], line.get("input", {}).get("path"))
                        report(f"{place}: {line['error']}")
                show(self.counts.total())


def _unpickled(file: IO[bytes]) -> Iterator[Record]:
    end = file.tell()
    file.seek(0)
    while file.tell() < end:
        yield pickle.load(file)
