"""The special tokens that a grammar names: `<think>`, or by id `<[1000]>` and `<[1000-1003,1010]>`."""

import re

from lmfe_heal.parsers.combinators.leaves import Literal, Marker
from lmfe_heal.parsers.combinators.nodes import Either, Node
from lmfe_heal.parsers.combinators.places import Bound, Place, Scope
from lmfe_heal.parsers.grammar.reading.source import Source

_MOST_IDS = 4096
_RANGE = re.compile(r"\s*([0-9]{1,9})\s*(?:-\s*([0-9]{1,9})\s*)?")


class _Numbered(Node):
    """With no vocabulary, as in `matches`, it stands for its own spelling."""

    def __init__(self, spelling: str, ids: dict[int, tuple[int, int]]) -> None:
        self.numbered_tokens = ids
        self._as_text = Literal(spelling)

    def enter(self, then: Place, scope: Scope) -> Place:
        names = {token: name for name, token in scope.special_tokens.items() if token in self.numbered_tokens}
        return (Either(map(Marker, names.values())) if names else self._as_text).enter(then, scope)

    def measure(self) -> Bound:
        return self._as_text.bound


def token_node(spelling: str, source: Source, offset: int) -> Node:
    if not (spelling.startswith("<[") and spelling.endswith("]>")):
        return Marker(spelling)
    ids: list[int] = []
    for part in spelling[2:-2].split(","):
        if not (match := _RANGE.fullmatch(part)):
            source.fail(
                f"{spelling} is not supported: list the ids of special tokens, as in <[7-9,12]>", offset
            )
        first, last = int(match[1]), int(match[2] or match[1])
        if not 0 <= last - first < _MOST_IDS - len(ids):
            source.fail(f"{spelling} must name from 1 to {_MOST_IDS} special tokens", offset)
        ids += range(first, last + 1)
    return _Numbered(spelling, dict.fromkeys(ids, source.position(offset)))
