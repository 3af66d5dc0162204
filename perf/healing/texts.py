"""Seeded cuts in real text: Python's standard library, and files from Debian packages."""

from __future__ import annotations

import gzip
import json
import random
import re
import sysconfig
from pathlib import Path
from typing import NamedTuple

KINDS = ("code", "prose", "JSON", "other languages")
PACKAGES = "fortunes fortunes-de fortunes-es fortunes-ru fortunes-zh debian-reference-ja iso-codes"
CONTEXT_BYTES = 160

_PROSE = ("education", "food", "law", "medicine", "people", "science", "sports", "work")
_OTHER_LANGUAGES = ("de/anekdoten", "es/ciencia.fortunes", "ru/knowledge", "chinese")


class Cut(NamedTuple):
    kind: str
    prompt: str
    rest: str
    """How the text really goes on."""


def cuts(folder: Path, count: int, seed: int = 0) -> list[Cut]:
    """The kinds take turns, and a smaller count gives the first cuts of a larger one."""
    rng, documents = random.Random(seed), _documents(folder / "usr/share")
    result = []
    for index in range(count):
        kind = KINDS[index % len(KINDS)]
        text = rng.choice(documents[kind])
        at = rng.randrange(CONTEXT_BYTES, len(text) - 100)
        prompt = text[at - CONTEXT_BYTES : at].encode()[-CONTEXT_BYTES:].decode(errors="ignore")
        result.append(Cut(kind, prompt, text[at : at + 100]))
    return result


def standard_library() -> list[str]:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-z]*.py"))
    return [_read(path) for path in modules if path.stat().st_size > 10_000]


def _documents(share: Path) -> dict[str, list[str]]:
    tables = [_read(path) for path in sorted((share / "iso-codes/json").glob("*.json"))]
    japanese = gzip.decompress((share / "debian-reference/debian-reference.ja.txt.gz").read_bytes()).decode()
    others = [_read(share / "games/fortunes" / name) for name in _OTHER_LANGUAGES] + [japanese]
    return {
        "code": standard_library(),
        "prose": [_flowed(_read(share / "games/fortunes" / name)) for name in _PROSE],
        "JSON": tables + [json.dumps(json.loads(table), ensure_ascii=False) for table in tables],
        "other languages": [_flowed(text) for text in others],
    }


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def _flowed(text: str) -> str:
    """One paragraph a line, without terminal colours, drawn tables and the marks between entries."""
    text = re.sub(r"\x1b\[[0-9;]*m|(?m:^\s*[|+│┌├└].*$)", "", text)
    paragraphs = (" ".join(paragraph.split()) for paragraph in re.split(r"\n%\n|\n\s*\n", text))
    return "\n".join(filter(None, paragraphs))
