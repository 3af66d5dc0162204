"""Has the `lark` package load a grammar, with its imports, and says where a fault is."""

import os
import re
from collections.abc import Callable
from typing import Any

from lark.exceptions import LarkError
from lark.load_grammar import Grammar, GrammarBuilder, stdlib_loader

from lmfe_heal.errors import Error, GrammarError
from lmfe_heal.parsers.grammar.reading.additions import Additions, PlainLark
from lmfe_heal.parsers.grammar.reading.source import Source
from lmfe_heal.parsers.limits import past_limit
from lmfe_heal.parsers.metering import check_time, running

Importer = Callable[[str], str | None]
"""The text of the grammar at a relative path, if there is one."""

_MAIN = "the grammar"
_IMPORTED_SIZE = 20
_POSITION = re.compile(r",? at line (\d+),? column (\d+)")
_WORD = re.compile(r"'(\w+)'|\((\w+)\)|\b([A-Z_]{2}\w*)")


def load(plain: PlainLark, additions: Additions, importer: Importer) -> Grammar:
    def find(folder: Any, path: str) -> tuple[Any, str]:
        """Never fails with an `OSError`, or Lark would go on to look among the files."""
        check_time()
        relative = os.path.join(folder, path) if isinstance(folder, str) else path
        offset = plain.offset_of(os.path.basename(path).removesuffix(".lark"))
        if (text := importer(relative.replace(os.sep, "/"))) is not None:
            try:
                return relative, _checked(additions.rewritten(Source(text)))
            except GrammarError as error:
                plain.source.fail(f"in {relative}, {error}", offset)
        try:
            found: tuple[Any, str] = stdlib_loader(None, path)
        except OSError:
            reason = "only Lark's own grammars can be imported, and on the command line a file's neighbours"
            plain.source.fail(f"can't import {relative}: {reason}", offset)
        return found

    builder = GrammarBuilder(import_paths=[find])
    try:
        builder.load_grammar(_checked(plain), _MAIN)
        return builder.build()
    except (
        LarkError,
        AssertionError,
        ValueError,
        KeyError,
        AttributeError,
    ) as error:  # It raises all of these.
        if isinstance(error, Error):
            raise
        plain.source.fail(*_fault(plain, error))


def _fault(plain: PlainLark, error: Exception) -> tuple[str, int]:
    message = str(error).strip().partition("\n")[0] or "Lark can't load it"
    if where := _POSITION.search(message):
        if ".lark" in message:
            return message.rstrip(": "), 0
        message = re.sub(r"token Token\('\w+', (.*)\)$", r"\1", message[: where.start()])
        return message, plain.offset_at(int(where[1]), int(where[2]))
    word = _WORD.search(message)
    return message, plain.offset_of(word[word.lastindex or 0]) if word else 0


def _checked(plain: PlainLark) -> str:
    """Lark writes a terminal out wherever another names it, so each line could double its work."""
    sizes: dict[str, int | None] = {}

    def size(word: str) -> int:
        if word not in plain.terminals:
            return _IMPORTED_SIZE if word.isidentifier() else 1 + len(word) // 20
        if word not in sizes:
            sizes[word] = None
            sizes[word] = 1 + sum(map(size, plain.terminals[word]))
        reason = f"the terminal {word} holds itself; only a rule can"
        return sizes[word] or plain.source.fail(reason, plain.offset_of(word))

    if sum(map(size, plain.terminals)) > (most := running.job.limits.max_grammar_parts):
        raise past_limit("the grammar's terminals are too long when written out", "max_grammar_parts", most)
    return plain.text
