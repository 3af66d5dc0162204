"""`lmfe-heal check`: what a schema or a grammar allows, with no model and no tokenizer."""

from typing import Annotated

import typer
from rich.cells import cell_len

from lmfe_heal import Matcher, TokenError
from lmfe_heal.cli.constraints import (
    SCHEMA_HELP,
    GrammarOption,
    SchemaOptions,
    SourceOption,
    read_parser,
    with_schema_options,
    with_source,
)
from lmfe_heal.cli.inputs import read_prompt
from lmfe_heal.cli.terminal import printable, schema_warnings, with_flags
from lmfe_heal.errors import LimitError, UsageError
from lmfe_heal.masking.budget.steps import shortest_tokens
from lmfe_heal.masking.forcing import byte_vocabulary
from lmfe_heal.masking.matcher import path_of, step_of
from lmfe_heal.parsers.grammar.lexing.guards import ALWAYS
from lmfe_heal.parsers.grammar.lexing.layout import MAX_WHITESPACE
from lmfe_heal.parsers.grammar.recognizer import GrammarRecognizer
from lmfe_heal.parsers.json_schema.narrowings import notes_on
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.recognizer import Recognizer

_SHOWN = 40
"""Characters on each side of a fault."""


@with_schema_options
def check(
    schema: Annotated[
        str | None, typer.Argument(metavar="SCHEMA", help=f"{SCHEMA_HELP} None with --grammar.")
    ] = None,
    text: Annotated[
        str | None, typer.Argument(metavar="[TEXT]", help="A document to try, or - to read it from stdin.")
    ] = None,
    *,
    schema_options: SchemaOptions,
    grammar: GrammarOption = None,
    source: SourceOption = None,
) -> None:
    """Say how exactly a schema or a grammar is enforced, show a shortest document, and try a text."""
    if grammar is not None:
        if text is not None:
            raise UsageError("--grammar takes the place of SCHEMA")
        schema, text = None, schema
    with schema_warnings(lambda _: None):  # They are among the notes below.
        parser = read_parser(schema, None, grammar, schema_options)
    if text is not None or source is not None:
        parser = with_source(parser, source)
    document = None if text is None else read_prompt(text)
    if isinstance(parser, GrammarRecognizer):
        enforcement = _grammar_enforcement(parser)
    elif isinstance(parser, JsonRecognizer):
        document, enforcement = document and document.rstrip(" \t\r\n"), _enforcement(parser)
    else:
        raise UsageError("give a SCHEMA that is a JSON schema or a type, or --grammar")
    fault = [] if document is None else _fault(parser, document)
    verdict = [] if document is None else fault or ["The text is accepted."]
    for line in (*enforcement, _shortest(parser), *verdict):
        print(printable(line))
    if fault:
        raise typer.Exit(1)


def _enforcement(parser: JsonRecognizer) -> list[str]:
    notes = notes_on(parser)
    narrowed, ignored = (
        [f"  #{note.pointer}: {with_flags(note.reason)}" for note in notes if note.narrows == kind]
        for kind in (True, False)
    )
    lines = ["Every output is valid, but some valid documents are not offered:", *narrowed]
    if not narrowed:
        lines = [
            "Enforced exactly, but for the limits on whitespace, escapes and digits that hold everywhere."
        ]
    return [*lines, "These constrain nothing:", *ignored] if ignored else lines


def _grammar_enforcement(parser: GrammarRecognizer) -> list[str]:
    grammar = parser.node.parser.grammar
    narrowings = {
        f"A run of ignored whitespace is at most {MAX_WHITESPACE} long.": grammar.ignored,
        "No letter may follow a keyword.": any(each.fence != ALWAYS for each in grammar.terminals.values()),
        "Keywords are reserved, and a line break follows each comment.": grammar.indentation,
    }
    lines = [f"  {narrowing}" for narrowing, applies in narrowings.items() if applies]
    return (
        ["Every output is valid, but some valid texts are not offered:", *lines]
        if lines
        else ["Enforced exactly."]
    )


def _shortest(parser: Recognizer) -> str:
    try:
        tokens = shortest_tokens(step_of(Matcher(parser, byte_vocabulary())), byte_vocabulary())
    except (LimitError, UsageError) as error:  # A Quote may have no source.
        return f"No shortest document is shown: {error}"
    return f"A shortest document: {bytes(tokens).decode()}"


def _fault(parser: Recognizer, text: str) -> list[str]:
    """Lines that say where the text goes wrong, if it does."""
    matcher, data = Matcher(parser, byte_vocabulary()), text.encode(errors="surrogatepass")
    for read, byte in enumerate(data):
        try:
            matcher.advance(byte)
        except TokenError:
            offset = len(data[:read].decode(errors="ignore"))
            lines = _pointing("is rejected", text, offset, matcher)
            if parser.is_whole(data):
                lines.append("The schema itself allows the text, and so would a prompt that holds it.")
            return lines
    return [] if matcher.can_end() else _pointing("is unfinished", text, len(text), matcher)


def _pointing(what: str, text: str, offset: int, matcher: Matcher) -> list[str]:
    line, before = text.count("\n", 0, offset) + 1, text[:offset].rpartition("\n")[2]
    shown, after = printable(before[-_SHOWN:]), text[offset : offset + _SHOWN].partition("\n")[0]
    place = f", in {place}" if (place := path_of(matcher)) else ""
    return [
        f"The text {what} at line {line}, column {len(before) + 1}{place}:",
        f"  {shown}{after}",
        f"  {' ' * cell_len(shown)}^",
        f"Allowed there: {step_of(matcher).expected()}.",
    ]
