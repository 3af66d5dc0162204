"""Keeps Lark's terminals apart where their own patterns don't."""

import re
from collections.abc import Iterable

from lmfe_heal.parsers.grammar.followers import follow_sets
from lmfe_heal.parsers.grammar.lexing import guards
from lmfe_heal.parsers.grammar.lexing.programs import Program
from lmfe_heal.parsers.grammar.lexing.states import TerminalState, matching
from lmfe_heal.parsers.grammar.reading.lark_terminals import Definition, node_of
from lmfe_heal.parsers.grammar.rules import Grammar, members
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.regex import charset, nodes
from lmfe_heal.parsers.regex.charset import CharSet
from lmfe_heal.parsers.regex.dialects import Dialect, chars_of

_LETTERS = nodes.Atom((r"\W", r"\d"), True, 0)
_ASCII_LETTERS = charset.of_ranges([(65, 91), (95, 96), (97, 123)])
_WORDS = (
    charset.of_ranges([(48, 58), (0x80, charset.CODE_POINTS)])
    | _ASCII_LETTERS
    | charset.of_chars(" \t\n\r\v\f\x1c\x1d\x1e\x1f")
)


def _read(program: Program, text: str) -> TerminalState | None:
    """The state after a text, if that is a match."""
    check_time()
    state: TerminalState | None = matching(program)
    for char in text:
        state = state and state.after(ord(char))
    return state if state and state.ends else None


def _programs(definitions: Iterable[Definition]) -> list[tuple[Definition, Program]]:
    return [
        (each, each.terminal.pattern) for each in definitions if isinstance(each.terminal.pattern, Program)
    ]


def fence_keywords(definitions: Iterable[Definition]) -> None:
    """A keyword is a terminal of fixed words that a name would match too. No letter may come after it."""
    names, keywords = list[Program](), list[tuple[Definition, str]]()
    for each, program in _programs(definitions):
        assert each.pattern is not None
        if each.pattern.type == "str":
            keywords.append((each, each.pattern.value))
        elif program.is_endless:
            names += [program] if ord(" ") not in program.all_chars() else []
        elif not program.all_chars() - _WORDS and each.pattern.min_width > 1:
            keywords += [(each, word) for word in list(matching(program).shortest().values())[:1]]
    for each, text in keywords:
        word = re.split(r"\s", text)[-1]
        if not re.fullmatch(r"[^\W\d][\w-]*(?<!-)", word):
            continue
        spellings = {word, word.lower(), word.upper()}
        alike = [name.all_chars() for name in names if any(_read(name, spelling) for spelling in spellings)]
        if alike:
            chars = charset.union(alike)
            letters = _ASCII_LETTERS if chars.edges[-1] <= 0x80 else chars_of(_LETTERS, Dialect.PYTHON)
            each.terminal.fence = guards.all_of(
                each.terminal.fence, guards.Next(chars & letters, negated=True)
            )


def rank_terminals(grammar: Grammar, definitions: dict[int, Definition], always: int) -> None:
    """As the lexer under an indenter does: of the terminals that match, the first in Lark's order counts,
    and a string wins over a pattern that matches just that string.

    Terminals are rivals only if they can follow the same one. Those in `always` can follow any.
    """
    bits = {symbol: 1 << symbol for symbol in range(grammar.symbol_count) if symbol in definitions}
    assert grammar.indentation is not None
    bits |= {
        symbol: 1 << symbol
        for symbol in (grammar.indentation.indent, grammar.indentation.dedent, *grammar.placed)
    }
    beside = _expected_together(grammar, bits, always)
    ranked = sorted(
        [
            (_rank(each), symbol, each, program)
            for symbol in definitions
            for each, program in _programs([definitions[symbol]])
        ]
    )
    firsts = {symbol: program.first_chars() for _, symbol, _, program in ranked}
    reserved: dict[tuple[int, CharSet | None], list[nodes.Node]] = {}
    for index, (_, symbol, each, _) in enumerate(ranked):
        check_time()
        terminal, pattern = each.terminal, each.pattern
        assert pattern is not None
        for _, other, rival, rival_program in ranked[:index]:
            if not (beside.get(symbol, 0) >> other & 1 and firsts[symbol] & firsts[other]):
                continue
            is_alike = pattern.type == "str" and rival.priority == each.priority
            if not (is_alike and (state := _read(rival_program, pattern.value))):
                terminal.rivals += (rival_program,)
                continue
            guard = state.ends[0].guard
            terminal.fence = guards.all_of(terminal.fence, guard)
            going_on = _barred(guard)
            word = node_of(pattern.to_regexp())
            if any(map(str.isalpha, pattern.value)):
                reserved.setdefault((other, going_on), []).append(word)
            else:  # Python's `_` is a keyword in a pattern, and a name elsewhere.
                rival.terminal.soft_rivals[symbol] = _whole_words([word], going_on)
    for (symbol, going_on), words in reserved.items():
        definitions[symbol].terminal.rivals += (_whole_words(words, going_on),)


def _rank(definition: Definition) -> tuple[int, int, int, str]:
    pattern = definition.pattern
    assert pattern is not None
    width = pattern.max_width
    return -definition.priority, -width, -len(pattern.value), definition.terminal.name


def _expected_together(grammar: Grammar, bits: dict[int, int], always: int) -> dict[int, int]:
    follow = follow_sets(grammar, bits, grammar.deriving(()), 0)
    beside: dict[int, int] = {}
    for together in {follow[symbol] | always for symbol in (*bits, -1)}:
        for symbol in members(together):
            beside[symbol] = beside.get(symbol, 0) | together
    return beside


def _barred(guard: guards.Guard) -> CharSet | None:
    parts = guard.members if isinstance(guard, guards.Junction) and guard.needs_all else [guard]
    return next((part.chars for part in parts if isinstance(part, guards.Next) and part.negated), None)


def _whole_words(words: list[nodes.Node], going_on: CharSet | None) -> Program:
    node: nodes.Node = nodes.Choice(tuple(words))
    if going_on is not None:
        more = nodes.Atom(tuple([(start, stop - 1) for start, stop in going_on.ranges()]), False, 0)
        node = nodes.Series((node, nodes.Look(more, False, True)))
    return Program(node, "")
