"""A terminal: its pattern, and the rules that keep it apart from the others."""

from dataclasses import dataclass, field

from lmfe_heal.parsers.grammar.lexing import guards
from lmfe_heal.parsers.grammar.lexing.guards import ALWAYS, Guard
from lmfe_heal.parsers.grammar.lexing.programs import Program
from lmfe_heal.parsers.grammar.lexing.states import Context, Extent, TerminalState, guarded, matching, regular
from lmfe_heal.parsers.regex.language import Language


@dataclass(eq=False)
class Terminal:
    name: str
    pattern: Program | Language
    """A program takes what `re.match` would."""
    extent: Extent = Extent.ANY
    """What a language takes."""
    fence: Guard = ALWAYS
    """Must hold where it ends: a keyword runs into no name."""
    rivals: tuple[Program, ...] = ()
    """It can't start where one of these matches."""
    soft_rivals: dict[int, Program] = field(default_factory=dict)
    """By symbol, rivals that count only where the parser expects them."""

    def start(self, context: Context, expected: int = 0) -> TerminalState:
        """Its texts in a context, but for an empty one."""
        pattern, history = self.pattern, context.history
        inner = matching(pattern, history) if isinstance(pattern, Program) else regular(pattern, self.extent)
        guard = context.guard
        if guard != ALWAYS and not guards.next_bytes(guard)[1] & inner.first_bytes():
            guard = ALWAYS
        rivals = [
            *self.rivals,
            *[each for symbol, each in self.soft_rivals.items() if expected >> symbol & 1],
        ]
        if rivals:
            beaten = guards.any_of(*[each.matches(each.start, history or each.history) for each in rivals])
            guard = guards.all_of(guard, guards.negation(beaten))
        return guarded(inner, guard, self.fence, history)
