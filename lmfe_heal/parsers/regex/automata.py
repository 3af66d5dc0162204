"""The automata of `interegular` as languages."""

from collections.abc import Hashable, Iterable
from typing import Any

from lmfe_heal.parsers.regex import charset
from lmfe_heal.parsers.regex.language import EMPTY, Context, Front, Language, tidy
from lmfe_heal.parsers.regex.lengths import ENDLESS, between
from lmfe_heal.parsers.regex.sharing import interned


class Automaton:
    """A copy of an `interegular.FSM` in plain data, which, unlike the original, survives pickling."""

    def __init__(self, fsm: Any) -> None:
        from interegular.fsm import anything_else

        # Its case folding leaves symbols such as "SS" in the alphabet, which no character equals.
        listed = {s: key for s, key in fsm.alphabet.items() if isinstance(s, str) and len(s) == 1}
        symbols: dict[int, list[str]] = {}
        for symbol, key in listed.items():
            symbols.setdefault(key, []).append(symbol)
        sets = {key: charset.of_chars(chars) for key, chars in symbols.items()}
        if anything_else in fsm.alphabet:
            key = fsm.alphabet[anything_else]
            sets[key] = sets.get(key, charset.NO_CHAR) | ~charset.of_chars(listed)
        self.ranges = {key: tuple(chars.ranges()) for key, chars in sets.items()}
        self.moves = {state: dict(row) for state, row in fsm.map.items()}
        self.initial = fsm.initial
        self.finals = frozenset(fsm.finals)

    def __repr__(self) -> str:
        return f"<interegular automaton of {len(self.moves)} states>"

    def language(self) -> Language:
        return interned(_AutomatonState, self, self.initial) if self.finals else EMPTY


class _AutomatonState(Language):
    __slots__ = ("automaton", "state")

    def __init__(self, automaton: Automaton, state: Hashable) -> None:
        super().__init__(between(int(state not in automaton.finals), ENDLESS), plain=False)
        self.automaton = automaton
        self.state = state

    def parts(self, context: Context) -> Iterable[Front]:
        automaton = self.automaton
        moves = [
            (charset.of_ranges(automaton.ranges.get(key, ())), interned(_AutomatonState, automaton, target))
            for key, target in automaton.moves.get(self.state, {}).items()
        ]
        return (Front(self.state in automaton.finals, tidy(moves)),)
