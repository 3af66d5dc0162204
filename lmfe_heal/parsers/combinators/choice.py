"""The state of a combined parser: all the readings that are still alive."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from lmfe_heal.caching import charge
from lmfe_heal.parsers.combinators.frontier import Frontier, widest_first
from lmfe_heal.parsers.combinators.threads import AtSpecial, InLexeme, Thread
from lmfe_heal.parsers.metering import check_time
from lmfe_heal.parsers.protocol import Memo, State
from lmfe_heal.parsers.tokens import Tokens, TokenTree

_BYTES = [bytes((byte,)) for byte in range(256)]


class Deferred(State):
    """A state that is worked out only when something is asked of it."""

    @property
    def state(self) -> State:
        raise NotImplementedError

    @property
    def special_names(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset(self.state.special_names)

    def feed(self, data: bytes) -> State | None:
        return self.state.feed(data)

    def feed_special(self, name: str) -> State | None:
        return self.state.feed_special(name)

    def can_end(self) -> bool:
        return self.state.can_end()

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        return self.state.tokens(tree, memo)


class Choice(State):
    """`documents` are states inside JSON, which go on into what follows by themselves.

    Equal choices share a step, so free text costs one mask however long it is.
    """

    __slots__ = ("_key", "documents", "is_whole", "threads")

    def __init__(self, threads: tuple[Thread, ...], documents: tuple[State, ...], is_whole: bool) -> None:
        check_time()
        charge(250 * (len(threads) + len(documents)))
        self.threads = threads
        self.documents = documents
        self.is_whole = is_whole
        self._key = frozenset(threads), frozenset([state.identity() for state in documents]), is_whole

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Choice) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    @property
    def special_names(self) -> frozenset[str]:  # type: ignore[override]
        return frozenset([thread.name for thread in self.threads if isinstance(thread, AtSpecial)])

    @property
    def counts_tokens(self) -> bool:  # type: ignore[override]
        return any(isinstance(thread, InLexeme) and thread.is_in_token for thread in self.threads)

    def feed(self, data: bytes) -> State | None:
        # Merging after each byte keeps the ways to split a token from multiplying.
        state: State | None = self
        for read, byte in enumerate(data):
            if not isinstance(state, Choice):
                return state and state.feed(data[read:])
            readings: list[Thread | State | None] = [each.feed(_BYTES[byte]) for each in state.documents]
            for thread in state.threads:
                readings += thread.step(byte)
            state = any_of(readings)
        return state

    def feed_special(self, name: str) -> State | None:
        return any_of(
            [each.then for each in self.threads if isinstance(each, AtSpecial) and each.name == name]
        )

    def after_token(self) -> State:
        threads = [each.after_token() if isinstance(each, InLexeme) else each for each in self.threads]
        return Choice(_needed(threads), self.documents, self.is_whole)

    def can_end(self) -> bool:
        return self.is_whole

    def forget(self) -> None:
        for document in self.documents:
            document.forget()

    def tokens(self, tree: TokenTree, memo: Memo) -> Tokens:
        parts: dict[int, bytes] = {}
        # One token may pass through as many leaves as it has bytes, which is too deep for recursion.
        pending: list[tuple[State, TokenTree]] = [(self, tree)]
        seen = set(pending)
        for state, tree in pending:
            if not isinstance(state, Choice):
                parts.update({id(part): part for part in state.remembered_tokens(tree, memo)})
                continue
            check_time()
            for document in state.documents:
                parts.update({id(part): part for part in document.tokens(tree, memo)})
            for thread in state.threads:
                inside, rest = thread.split(tree)
                parts.update({id(part): part for part in inside})
                if rest is not None and (onward := (thread.then.state, rest)) not in seen:
                    seen.add(onward)
                    pending.append(onward)
        charge(8 * len(parts))
        return tuple(parts.values())


WHOLE = Choice((), (), True)


def any_of(readings: Iterable[Thread | State | None]) -> State | None:
    """One state for them all, or None if there is none. A JSON state that is alone runs at its own speed."""
    threads: list[Thread] = []
    documents: dict[Hashable, State] = {}
    is_whole = False
    for reading in readings:
        if isinstance(reading, Deferred):
            reading = reading.state
        if isinstance(reading, Choice):
            threads += reading.threads
            documents.update({state.identity(): state for state in reading.documents})
            is_whole |= reading.is_whole
        elif isinstance(reading, State):
            documents[reading.identity()] = reading
        elif reading is not None:
            threads.append(reading)
    if threads or is_whole or len(documents) > 1:
        return Choice(_needed(threads), tuple(documents.values()), is_whole)
    return next(iter(documents.values()), None)


def _needed(threads: list[Thread]) -> tuple[Thread, ...]:
    if len({thread.position() for thread in threads}) == len(threads):
        return tuple(threads)
    frontier = Frontier()
    threads.sort(key=lambda thread: widest_first(thread.room()))
    return tuple([thread for thread in threads if frontier.admits(thread.position(), thread.room())])


def first_bytes(state: State) -> set[int]:
    threads, documents = (state.threads, state.documents) if isinstance(state, Choice) else ((), (state,))
    found = {byte for thread in threads for byte in thread.first_bytes()}
    return found.union(byte for each in documents for byte in range(256) if each.feed(_BYTES[byte]))
