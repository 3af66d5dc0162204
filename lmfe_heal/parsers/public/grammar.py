"""`GrammarParser`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.characters.config import alphabet_from_environment
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser
from lmfe_heal.parsers.grammar.recognizer import GrammarRecognizer, indenter_fields
from lmfe_heal.parsers.limits import Limits
from lmfe_heal.parsers.public.arguments import checked_text
from lmfe_heal.parsers.public.base import BuiltInParser, recognizer_of

if TYPE_CHECKING:
    from lark.indenter import Indenter


class GrammarParser(BuiltInParser):
    """Allows the texts of a context-free grammar, in Lark or GBNF. Its value is the text.

        >>> GrammarParser('start: "(" start* ")"').matches("(()())")
        True

    `start` is the rule `start` in Lark and `root` in GBNF, unless it is given. The grammar names each of
    `parsers` as `@name`. `postlex` makes indentation count, as in Python.

    Raises `GrammarError` for a grammar that is malformed, can't be enforced, or derives no text.
    """

    _recognizer: GrammarRecognizer

    def __init__(
        self,
        text: str,
        *,
        syntax: Literal["auto", "lark", "gbnf"] = "auto",
        start: str | None = None,
        parsers: Mapping[str, CharacterLevelParser] | None = None,
        postlex: Indenter | None = None,
        limits: Limits | None = None,
    ) -> None:
        if parsers is not None and not (
            isinstance(parsers, Mapping) and all(type(n) is str for n in parsers)
        ):
            raise UsageError(f'parsers must map names to parsers, as in {{"args": ...}}, not {parsers!r:.60}')
        self._alphabet = alphabet_from_environment()
        self._recognizer = GrammarRecognizer(
            checked_text(text, "text", may_be_empty=True),
            syntax,
            None if start is None else checked_text(start, "start"),
            {name: recognizer_of(parser) for name, parser in (parsers or {}).items()},
            None if postlex is None else indenter_fields(postlex),
            limits,
        )

    def __repr__(self) -> str:
        text = self._recognizer.text
        return f"GrammarParser({text if len(text) < 80 else text[:76] + '...'!r})"
