"""Streams MaskBench's schemas, or a sample of them."""

from __future__ import annotations

import gzip
import json
import random
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Sample:
    every: int = 1
    share: float = 1.0
    """The chance that a schema is drawn. With one seed, a smaller sample lies within a larger one."""
    seed: int = 0
    names: tuple[str, ...] = ()

    def holds(self, index: int, name: str) -> bool:
        if self.names and name not in self.names:
            return False
        return index % self.every == 0 and random.Random(f"{self.seed} {name}").random() < self.share

    @property
    def label(self) -> str:
        parts = [
            "named" if self.names else "",
            f"every-{self.every}" if self.every > 1 else "",
            f"share-{self.share:g}-seed-{self.seed}" if self.share < 1 else "",
        ]
        return "-".join(filter(None, parts)) or "all"

    @property
    def description(self) -> str:
        parts = [
            "chosen by name" if self.names else "",
            f"one in every {self.every}" if self.every > 1 else "",
            f"a random {self.share * 100:g}%, seed {self.seed}" if self.share < 1 else "",
        ]
        return ", ".join(filter(None, parts)) or "all of them"


def read(corpus: Path, sample: Sample) -> Iterator[dict[str, Any]]:
    """Gives `{name, schema, tests}` from MaskBench's `data` folder, or from gzipped JSON lines."""
    for index, entry in enumerate(_entries(corpus)):
        if sample.holds(index, entry["name"]):
            yield {"tests": [], **entry}


def _entries(corpus: Path) -> Iterator[dict[str, Any]]:
    if corpus.is_dir():
        for path in sorted(corpus.glob("*.json")):
            yield {**json.loads(path.read_bytes()), "name": path.stem}
    else:
        with gzip.open(corpus) as lines:
            yield from map(json.loads, lines)
