"""The recognizer of a tree of nodes."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

from lmfe_heal.errors import GrammarError, UsageError
from lmfe_heal.parsers.combinators import reading
from lmfe_heal.parsers.combinators.documents import Document
from lmfe_heal.parsers.combinators.leaves import Automaton
from lmfe_heal.parsers.combinators.nodes import Node
from lmfe_heal.parsers.combinators.places import Place
from lmfe_heal.parsers.engine.protocol import ending
from lmfe_heal.parsers.engine.state import State, start_of
from lmfe_heal.parsers.engine.tables import Tables
from lmfe_heal.parsers.json_schema.recognizer import JsonRecognizer
from lmfe_heal.parsers.limits import DEFAULT_LIMITS
from lmfe_heal.parsers.recognizer import Recognizer


class CombinedRecognizer(Recognizer):
    def __init__(self, node: Node, parts: Iterable[Recognizer] = ()) -> None:
        """`parts` are the recognizers that stand in the node."""
        self.node = node
        self._quoting = [part for part in parts if part.has_quotes]
        self.has_quotes = bool(self._quoting)
        self.limits = node.limits or DEFAULT_LIMITS
        self.markers = {}
        self.end_tokens: frozenset[str] = frozenset()
        self._variants: dict[Hashable, Recognizer] = {}

    def check_source(self) -> None:
        for part in self._quoting:
            part.check_source()

    def first_place(self) -> Place:
        tables = self.tables
        place: Place | None = tables.others.get(Place)
        return place or tables.keep(
            tables.others, Place, tables.run(self.node.first_place, self.markers, self.end_tokens)
        )

    def first_state(self) -> State:
        return start_of(ending(True, self.first_place()))

    def _after_prefill(self, prefill: bytes) -> State:
        return reading.resume(self.first_place(), prefill)

    def value(self, text: str) -> Any:
        return self.tables.run(reading.value_of, self.first_place(), text)

    @property
    def root_openers(self) -> str:
        return self.node.root_openers

    def bound(self, special_tokens: Mapping[str, int], end_ids: Collection[int]) -> Recognizer:
        ids = {name: special_tokens[name] for name in self.node.markers if name in special_tokens}
        if numbered := self.node.numbered_tokens:
            ids |= {name: token_id for name, token_id in special_tokens.items() if token_id in numbered}
            for token_id in sorted(numbered.keys() - ids.values()):
                reason = f"{token_id} is no special token of this vocabulary; if it is text, write that text"
                raise GrammarError(reason, *numbered[token_id])
        for name, token_id in ids.items():
            if token_id in end_ids:
                raise UsageError(
                    f"{name} ends the output in this vocabulary, so it can't be a marker inside one; "
                    "leave it out of the parser, or out of eos_token_ids"
                )
        enders = {name: special_tokens[name] for name in self.node.enders if name in special_tokens}
        ends = frozenset([name for name, token_id in enders.items() if token_id in end_ids])
        ids |= {name: token_id for name, token_id in enders.items() if name not in ends}
        if ids == self.markers and ends == self.end_tokens:
            return self
        if known := self._variants.get(key := (frozenset(ids.items()), ends)):
            return known
        variant = object.__new__(type(self))
        vars(variant).update(vars(self), markers=ids, end_tokens=ends, _variants={})
        vars(variant).update(tables=Tables(self.limits), masks=WeakKeyDictionary())
        return self._variants.setdefault(key, variant)


def node_of(recognizer: Recognizer) -> Node:
    if isinstance(recognizer, CombinedRecognizer):
        return recognizer.node
    return Document(recognizer) if isinstance(recognizer, JsonRecognizer) else Automaton(recognizer)
