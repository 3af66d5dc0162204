"""From the trees that Lark has loaded to terminals."""

from functools import reduce
from itertools import groupby
from typing import Any, NamedTuple

from lark import Tree
from lark.exceptions import GrammarError as LarkGrammarError
from lark.lexer import Pattern
from lark.load_grammar import PrepareLiterals, TerminalTreeToPattern, nr_deepcopy_tree

from lmfe_heal.caching import shared_cache
from lmfe_heal.parsers.grammar.lexing.guards import ALWAYS
from lmfe_heal.parsers.grammar.lexing.programs import NO_MAXIMUM, Program
from lmfe_heal.parsers.grammar.lexing.states import Extent
from lmfe_heal.parsers.grammar.lexing.terminals import Terminal
from lmfe_heal.parsers.grammar.reading.additions import Addition, Additions, Operator
from lmfe_heal.parsers.grammar.reading.languages import concatenated, repeated
from lmfe_heal.parsers.regex import language, nodes
from lmfe_heal.parsers.regex.dialects import Dialect
from lmfe_heal.parsers.regex.language import END, Language
from lmfe_heal.parsers.regex.limits import check_length, depth_limit, metered
from lmfe_heal.parsers.regex.linking import whole_match
from lmfe_heal.parsers.regex.lowering import Lowering
from lmfe_heal.parsers.regex.pieces import Piece
from lmfe_heal.parsers.regex.syntax import Reader

_COUNTS = {"*": (0, NO_MAXIMUM), "+": (1, NO_MAXIMUM), "?": (0, 1)}


class Definition(NamedTuple):
    terminal: Terminal
    pattern: Pattern | None
    """None if it uses an addition."""
    priority: int
    may_be_empty: bool


def counts_of(tree: Tree[Any]) -> tuple[int, int]:
    """Of `[x]`, `x*`, `x~2..3` and the like."""
    if tree.data == "maybe":
        return 0, 1
    _, operator, *numbers = tree.children
    least, most = _COUNTS.get(str(operator)) or (int(str(numbers[0])), int(str(numbers[-1])))
    if not 0 <= least <= most or least >= NO_MAXIMUM:
        raise LarkGrammarError(f"bad range of counts {least}..{most}")
    return least, most


def addition_at(tree: Any, additions: Additions) -> Addition | None:
    """What the tree stands for, if it is just a stand-in."""
    while isinstance(tree, Tree) and len(tree.children) == 1 and tree.data != "maybe":
        tree = tree.children[0]
    return additions.by_stand_in.get(tree[1:-1]) if getattr(tree, "type", None) == "STRING" else None


def pattern_of(tree: Tree[Any]) -> Pattern:
    if tree.data == "literal":  # Most are, and a transformer is slow to start.
        literal: Pattern = PrepareLiterals().literal(tree.children[0]).children[0]  # type: ignore[no-untyped-call]
        return literal
    holder = nr_deepcopy_tree(Tree("value", [tree]))  # type: ignore[no-untyped-call]
    pattern: Pattern = (PrepareLiterals() * TerminalTreeToPattern()).transform(holder)
    return pattern


def node_of(regex: str) -> nodes.Node:
    check_length(regex)
    return Reader(regex, depth_limit=depth_limit()).read()


@shared_cache(1024)
def _program(regex: str) -> Program:
    """One object for a pattern, so that grammars share its states."""
    return Program(node_of(regex), regex)


def define(name: str, tree: Tree[Any], priority: int, additions: Additions) -> Definition:
    """Raises `PatternError`, or Lark's `GrammarError`."""
    is_lazy = name in additions.lazy_terminals
    if is_lazy or _has_addition(tree, additions):
        words = _language(tree, additions)
        # Greed would have to be worked out for every substring.
        is_substring = addition_at(tree, additions) is not None
        extent = Extent.SHORTEST if is_lazy else Extent.ANY if is_substring else Extent.GREEDY
        return Definition(Terminal(name, words, extent), None, priority, words.accepts_empty)
    pattern = pattern_of(tree)
    check_length(regex := pattern.to_regexp())
    program = _program(regex)
    return Definition(Terminal(name, program), pattern, priority, program.may_be_empty())


def fixed_piece(definition: Definition) -> Piece | None:
    """The texts of a terminal that has one length and looks at nothing else, so greed plays no part in it."""
    program = definition.terminal.pattern
    if not isinstance(program, Program) or definition.terminal.fence != ALWAYS:
        return None
    if program.is_endless or program.looks_around:
        return None
    piece = Lowering(Dialect.PYTHON).lower(node_of(program.source))
    return piece if piece.lengths.least == piece.lengths.most > 0 else None


def _has_addition(tree: Tree[Any], additions: Additions) -> bool:
    return bool(additions.by_stand_in) and any(addition_at(each, additions) for each in tree.iter_subtrees())


@metered
def _language(tree: Any, additions: Additions) -> Language:
    if not _has_addition(tree, additions):
        return whole_match(Lowering(Dialect.PYTHON).lower(node_of(pattern_of(tree).to_regexp())))
    if (addition := addition_at(tree, additions)) is not None:
        if not isinstance(addition, Language):
            raise LarkGrammarError(
                "a token, %json or @name may stand in a rule only, and & and ~ need operands"
            )
        return addition
    if tree.data in ("expr", "maybe"):
        return repeated(_language(tree.children[0], additions), *counts_of(tree))
    if tree.data != "expansion":
        return language.any_of([_language(child, additions) for child in tree.children])
    sides = groupby(tree.children, lambda child: addition_at(child, additions) is Operator.AND)
    found = [None if is_operator else _series(list(side), additions) for is_operator, side in sides]
    if found[0] is None or found[-1] is None:
        raise LarkGrammarError("& needs an operand on each side")
    return language.all_of([side for side in found if side is not None])


def _series(items: list[Any], additions: Additions) -> Language:
    parts: list[Language] = []
    while items:
        item = items.pop(0)
        if addition_at(item, additions) is not Operator.NOT or not items:
            parts.append(_language(item, additions))
        elif (operand := items.pop(0)).data == "expr":  # ~ binds more tightly than a repeat.
            parts.append(repeated(~_language(operand.children[0], additions), *counts_of(operand)))
        else:
            parts.append(~_language(operand, additions))
    return reduce(lambda rest, part: concatenated(part, rest), reversed(parts), END)
