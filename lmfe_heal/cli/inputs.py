"""Reads the prompts and files that commands are given."""

import codecs
import math
import re
import sys
from enum import Enum
from pathlib import Path
from typing import Annotated, Any

import typer

from lmfe_heal.errors import UsageError
from lmfe_heal.generation import Result
from lmfe_heal.parsers.grammar.recognizer import GrammarRecognizer, indenter_fields


class OnLimit(str, Enum):
    cut = "cut"
    close = "close"


def _finite(number: float) -> float:
    if not math.isfinite(number):
        raise UsageError(f"--temperature must be a finite number, not {number}")
    return number


PromptArgument = Annotated[
    str, typer.Argument(metavar="PROMPT", help="The text, or - to read it from stdin.")
]
SpecialTokensOption = Annotated[
    bool, typer.Option("--special-tokens", help="Read the names of special tokens in PROMPT as those tokens.")
]
MODE_HELP = "The healing mode: auto, 0 for none, or another by name, such as d or r3."
HealOption = Annotated[str, typer.Option(metavar="MODE", help=MODE_HELP)]
MaxTokensOption = Annotated[int, typer.Option(min=1, metavar="N", help="The most tokens to write.")]
OnLimitOption = Annotated[
    OnLimit, typer.Option(help="Cut the output off at --max-tokens, or close it early so that it is valid.")
]
DescribeOption = Annotated[
    bool, typer.Option(help="Write the schema, with its descriptions, into the prompt.")
]
TemperatureOption = Annotated[
    float, typer.Option(min=0, metavar="T", callback=_finite, help="0 takes the likeliest token.")
]
SeedOption = Annotated[int | None, typer.Option(min=0, max=2**32, metavar="N", help="For sampling.")]

NOT_UTF8 = "is not UTF-8, and may be in a legacy code page; save the file with the encoding UTF-8"


def read_prompt(argument: str) -> str:
    """A last newline on stdin is kept: how a prompt ends is the whole point."""
    return decode(sys.stdin.buffer.read(), "the prompt on stdin") if argument == "-" else argument


def read_grammar(path: Path) -> GrammarRecognizer:
    """There is no option for the start or an indenter, so both go by the names in Lark's Python grammar."""

    def neighbour(name: str) -> str | None:
        return read_file(path.parent / name, "the import") if (path.parent / name).is_file() else None

    text, indenter = read_file(path, "the grammar"), None
    defined = set(re.findall(r"^[?!]*(\w+)(?:\.-?\d+)?[ \t]*:(?!:)", text, re.MULTILINE))
    if re.search(r"^%declare\b.*\b_INDENT\b", text, re.MULTILINE):
        from lark.indenter import PythonIndenter

        indenter = indenter_fields(PythonIndenter()) | ({} if "_NEWLINE" in defined else {"NL_type": "_NL"})
    start = "file_input" if "file_input" in defined and "start" not in defined else None
    return GrammarRecognizer(text, start=start, indenter=indenter, importer=neighbour)


def checked_value(result: Result) -> Any:
    """The value, or in one line why the user's own type objects to it."""
    from pydantic import ValidationError

    try:
        return result.value
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, (error.title, *first["loc"])))
        raise UsageError(f"the output fits the schema, but {place} objects: {first['msg']}") from None


def read_file(source: str | Path, what: str) -> str:
    try:
        return decode(Path(source).read_bytes(), str(source))
    except OSError as error:
        raise UsageError(f"can't read {what} {str(source)!r}: {error.strerror}") from None


def decode(data: bytes, what: str) -> str:
    refuse_utf16(data, what)
    try:
        return re.sub("\r\n?", "\n", data.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"line {line} of {what} {NOT_UTF8}") from None


def refuse_utf16(data: bytes, what: str) -> None:
    """Without its mark, UTF-16 of plain English would pass for UTF-8 with many zeros."""
    if b"\0" in data[:8] or data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UsageError(f"{what} is not UTF-8, and seems to be UTF-16; save it with the encoding UTF-8")
