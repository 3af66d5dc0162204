"""A grammar's terminals as a whole: which can be written in a context, and in which contexts they end."""

from collections.abc import Iterable

from lmfe_heal.parsers.grammar.lexing import guards, layout
from lmfe_heal.parsers.grammar.lexing.programs import History, Program
from lmfe_heal.parsers.grammar.lexing.states import OPEN, Context, TerminalState
from lmfe_heal.parsers.grammar.memo import Memo
from lmfe_heal.parsers.grammar.rules import Grammar
from lmfe_heal.parsers.metering import check_time


class Lexicon(Memo):
    def __init__(self, grammar: Grammar) -> None:
        super().__init__()
        self.grammar = grammar
        patterns = [each.pattern for each in (*grammar.terminals.values(), *grammar.ignored)]
        programs = [pattern for pattern in patterns if isinstance(pattern, Program)]
        history = History()
        for program in programs:
            history = history.joined(program.history)
        self.first = Context(history=history) if any(each.looks_outside for each in programs) else OPEN
        """The context at the start of the text."""
        self._starts, self._gaps, self._keys, self._steps = (self.table() for _ in range(4))
        self.first_bytes = {
            symbol: terminal.start(self.first).first_bytes() if self.first is OPEN else (1 << 256) - 1
            for symbol, terminal in grammar.terminals.items()
        }
        """By symbol, as bits."""

    def start(self, symbol: int, context: Context) -> TerminalState:
        if self.first is OPEN and not guards.next_bytes(context.guard)[1] & self.first_bytes[symbol]:
            context = OPEN
        start: TerminalState | None = self._starts.get((symbol, context))
        if start is None:
            check_time()
            start = self.keep(self._starts, (symbol, context), self.grammar.terminals[symbol].start(context))
        return start

    def outcomes(self, symbol: int, context: Context) -> frozenset[Context]:
        start, indentation = self.start(symbol, context), self.grammar.indentation
        is_newline = indentation and symbol == indentation.newline
        return (layout.indented(start, 0, 0) if is_newline else start).outcomes()

    def gap(self, context: Context, in_brackets: bool = False) -> TerminalState | None:
        """The start of ignored text. An indenter ignores the newlines in brackets."""
        grammar, ignored = self.grammar, self.grammar.ignored
        if in_brackets and grammar.indentation:
            ignored += (grammar.terminals[grammar.indentation.newline],)
        if not ignored:
            return None
        key = context, in_brackets
        start: TerminalState | None = self._gaps.get(key)
        return start or self.keep(
            self._gaps, key, layout.gap(ignored, context, repeats=not grammar.ignores_once)
        )

    def separators(self, context: Context) -> dict[Context, str]:
        """The contexts that ignored text can lead to, each with a shortest such text."""
        gap = self.gap(context)
        return {context: ""} | {
            end: text for end, text in (gap.shortest() if gap else {}).items() if end != context
        }

    def _separated(self, context: Context) -> Iterable[Context]:
        gap = self.gap(context)
        return context, *(gap.outcomes() if gap else ())

    def can_end(self, context: Context) -> bool:
        context = context._replace(indent=None)
        ends = self._separated(context) if self.grammar.ignored_may_trail else [context]
        return any(guards.holds_at_end(end.guard) for end in ends)

    def key(self, context: Context) -> Context:
        """`OPEN` for a context that rules nothing out, if only because a space can lift its guard.
        That is true of nearly all, which keeps the search for dead ends small."""
        if context == OPEN or context.history or context.indent is not None:
            return context
        key: Context | None = self._keys.get(context)
        return key or self.keep(self._keys, context, OPEN if self._is_harmless(context) else context)

    def _is_harmless(self, context: Context) -> bool:
        ways = self._separated(context)
        hindered = [symbol for symbol in self.grammar.terminals]
        for way in ways:
            affected = guards.next_bytes(way.guard)[1]
            hindered = [symbol for symbol in hindered if self.first_bytes[symbol] & affected]
        return self.can_end(context) and all(
            self.outcomes(symbol, OPEN) <= frozenset().union(*[self.outcomes(symbol, way) for way in ways])
            for symbol in hindered
        )

    def keys_after(self, symbol: int, key: Context) -> tuple[Context, ...]:
        """Those that a terminal can lead to, with any ignored text before it."""
        keys: tuple[Context, ...] | None = self._steps.get((symbol, key))
        return self.keep(self._steps, (symbol, key), self._keys_after(symbol, key)) if keys is None else keys

    def _keys_after(self, symbol: int, key: Context) -> tuple[Context, ...]:
        grammar, plain = self.grammar, key._replace(indent=None)
        if symbol in grammar.placed:
            return (
                (self.first,) if any(guards.holds_at_end(way.guard) for way in self._separated(plain)) else ()
            )
        if symbol not in grammar.terminals:  # An indenter's own, which follow a newline.
            is_indent = grammar.indentation and symbol == grammar.indentation.indent
            return () if key.indent is None else (self.key(plain) if is_indent else key,)
        ways = [OPEN] if plain == OPEN else self._separated(plain)
        keys = {self.key(end) for way in ways for end in self.outcomes(symbol, way)}
        return (OPEN,) if OPEN in keys else tuple(keys)

    def cost(self, symbol: int) -> int:
        """About the bytes that a terminal takes, and never none."""
        if symbol not in self.grammar.terminals:
            return 1
        lengths = [len(text) for text in self.start(symbol, self.first).shortest().values()]
        return min(lengths, default=1) + bool(self.grammar.ignored)
