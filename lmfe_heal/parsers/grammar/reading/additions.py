"""What llguidance adds to Lark, and `@name`. Lark is given a string that stands in for each."""

import json
import re
from bisect import bisect_right
from enum import Enum
from typing import Any

from lmfe_heal.errors import SchemaError
from lmfe_heal.parsers.combinators.documents import Document
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.grammar.lexing.programs import NO_MAXIMUM
from lmfe_heal.parsers.grammar.reading.languages import substrings
from lmfe_heal.parsers.grammar.reading.source import Source
from lmfe_heal.parsers.grammar.reading.tokens import token_node
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.metering import check_time, running
from lmfe_heal.parsers.regex.language import Language


class Operator(Enum):
    AND = "&"
    NOT = "~"


Addition = Node | Language | Operator

_TOKEN = re.compile(
    r"""(?P<space>(?:[ \t\r\n]|(?://|\#)[^\n]*)+)
      | (?P<literal>"(?:[^"\\\n]|\\.)*"|/(?:[^/\\]|\\(?s:.))+/|\\[ ]*\n)
      | (?P<name>[A-Za-z_]\w*)(?:\[(?P<options>(?:"(?:[^"\\\n]|\\.)*"|[^\]\["\n])*)\](?=[ \t]*:))?
      | (?P<directive>%\w+)
      | (?P<counts>\{\s*(?P<least>[0-9]+\s*|)(?P<comma>,\s*(?P<most>[0-9]+\s*|))?\})
      | (?P<token><[^<>\s]+>)
      | (?P<placed>@[\w-]+)
      | (?P<operator>&|~(?!\s*[-+0-9]))
      | (?P<sign>::|(?s:.))""",
    re.VERBOSE,
)
_LARK_DIRECTIVES = ("%import", "%ignore", "%declare", "%override", "%extend")
_OPTIONS = ("ignore_once", "allow_initial_skip")
_WORDS = re.compile(r"\w+|\s+|[^\w\s]+")


class Additions:
    def __init__(self, parsers: dict[str, Node], prefix: str) -> None:
        """No text of the grammar has the `prefix`, with which the stand-ins start."""
        self._parsers, self._prefix = parsers, prefix
        self.by_stand_in: dict[str, Addition] = {}
        self.lazy_terminals: set[str] = set()
        self.options: dict[str, Any] | None = None
        """Those of `%llguidance`, if the grammar has that."""
        self.parsers_used: set[str] = set()

    def rewritten(self, source: Source) -> "PlainLark":
        """Also drops comments and blank lines, and finds unclosed literals. Lark is very slow on some."""
        plain, at = PlainLark(source), 0
        while match := _TOKEN.match(source.text, at):
            check_time()
            kind, text, start, at = match.lastgroup, match[0], at, match.end()
            if kind == "space":
                text = "\n" if "\n" in text else " "
            elif kind in ("name", "literal"):
                plain.note(text, start, at)
            elif kind == "options":
                plain.note(match["name"], start, at)
                text = self._lazy_rule(match, source)
                plain.begin(text.rpartition("\n")[2])
            elif kind == "counts":
                text = _range(match, source)
            elif text in _LARK_DIRECTIVES:
                plain.begin(text if text == "%ignore" else None)
            elif kind == "directive":
                text, at = self._directive(text, source, start, at)
            elif kind == "token":
                text = self._stand_in(token_node(text, source, start))
            elif kind == "operator":
                text = self._stand_in(Operator(text))
            elif kind == "placed":
                if text[1:] not in self._parsers:
                    source.fail(f"{text} is not among the parsers that were given", start)
                self.parsers_used.add(text[1:])
                text = self._stand_in(self._parsers[text[1:]])
            elif text == "::":
                source.fail("parametric rules (name::value) are not supported", start)
            elif text in ('"', "/"):
                source.fail(f"this {text} is never closed", start)
            plain.append(text, start)
        return plain

    def _stand_in(self, addition: Addition) -> str:
        name = f"{self._prefix}{len(self.by_stand_in)}"
        self.by_stand_in[name] = addition
        return f' "{name}" '

    def _lazy_rule(self, match: re.Match[str], source: Source) -> str:
        for option in match["options"].split(","):
            if (name := option.partition("=")[0].strip()) != "lazy":
                source.fail(f"the rule option {name} is not supported; only lazy is", match.start("options"))
        terminal = f"{self._prefix}{len(self.lazy_terminals)}"
        self.lazy_terminals.add(terminal)
        return f"{match['name']}: {terminal}\n{terminal}"

    def _directive(self, name: str, source: Source, start: int, end: int) -> tuple[str, int]:
        if name not in ("%json", "%regex", "%llguidance"):
            source.fail(f"{name} is not supported", start)
        try:
            body, end = json.JSONDecoder().raw_decode(source.text, _SPACES.match(source.text, end).end())  # type: ignore[union-attr]
        except ValueError as error:
            source.fail(f"{name} needs JSON: {getattr(error, 'msg', error)}", getattr(error, "pos", start))
        if not isinstance(body, dict):
            source.fail(f"{name} needs a JSON object", start)
        if name == "%llguidance":
            if unknown := [key for key in body if key not in _OPTIONS]:
                source.fail(f"the option {unknown[0]} of %llguidance is not supported", start)
            self.options = (self.options or {}) | body
            return "", end
        if name == "%regex":
            return self._stand_in(substrings(_chunks(body, source, start))), end
        if "x-guidance" in body:
            source.fail(
                "x-guidance is not supported; place a JsonSchemaParser with its options as @name", start
            )
        try:
            recognizer = JsonRecognizer(body, undeclared_keys=True, limits=running.job.limits)
        except SchemaError as error:
            source.fail(str(error), start)
        return self._stand_in(Document(recognizer)), end


_SPACES = re.compile(r"\s*")


def _range(match: re.Match[str], source: Source) -> str:
    least, comma, most = match.group("least", "comma", "most")
    if not (least or most) or len(least.strip()) > 9 or len((most or "").strip()) > 9:
        source.fail("a count is a number of up to nine digits", match.start())
    return f"~{int(least or 0)}..{int(most or (NO_MAXIMUM if comma else least))} "


def _chunks(body: dict[str, Any], source: Source, offset: int) -> list[str]:
    kind, value = next(iter(body.items())) if len(body) == 1 else (None, None)
    if kind in ("substring_words", "substring_chars") and isinstance(value, str):
        return _WORDS.findall(value) if kind == "substring_words" else list(value)
    if (
        kind == "substring_chunks"
        and isinstance(value, list)
        and all(isinstance(each, str) for each in value)
    ):
        return value
    source.fail("%regex takes one of substring_words, substring_chars and substring_chunks", offset)


class PlainLark:
    """The text for Lark, and the way back to the user's."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._pieces: list[str] = []
        self._ends: list[int] = []
        self._offsets: list[int] = []
        self.terminals: dict[str, list[str]] = {}
        """The names and literals in each."""
        self._words: list[str] = []
        self._uses: dict[str, list[tuple[int, bool]]] = {}

    def append(self, text: str, offset: int) -> None:
        self._pieces.append(text)
        self._ends.append((self._ends[-1] if self._ends else 0) + len(text))
        self._offsets.append(offset)

    def note(self, word: str, start: int, end: int) -> None:
        is_defined = _DEFINING.match(self.source.text, end) is not None
        self._uses.setdefault(word, []).append((start, is_defined))
        if is_defined and word.isidentifier():
            self._words = self.terminals.setdefault(word, []) if word.lstrip("_")[:1].isupper() else []
        else:
            self._words.append(word)

    def begin(self, terminal: str | None) -> None:
        """Says that the words to come are those of a terminal, or of none."""
        self._words = [] if terminal is None else self.terminals.setdefault(terminal, [])

    @property
    def text(self) -> str:
        return "".join(self._pieces)

    def offset_at(self, line: int, column: int) -> int:
        lines = self.text.split("\n")[: line - 1]
        index = bisect_right(self._ends, sum(map(len, lines)) + len(lines) + column - 1)
        return self._offsets[min(index, len(self._offsets) - 1)] if self._offsets else 0

    def offset_of(self, word: str) -> int:
        """Where a name is last defined, or else where it or a literal is first used."""
        uses = self._uses.get(word) or self._uses.get(word.rstrip("imslux")) or [(0, False)]
        return max([offset for offset, is_defined in uses if is_defined], default=uses[0][0])


_DEFINING = re.compile(r"(?:\{[\w, ]{0,200}\})?(?:\.-?[0-9]+)?[ \t]*:")
