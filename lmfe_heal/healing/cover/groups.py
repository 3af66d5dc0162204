"""Sorts the tokens that could cover a prompt's end into groups that the tokenizer treats alike.

Thousands of tokens may begin with a prompt's last letter. Two of them fare alike if they have the same
shape for the pre-tokeniser and the same merges with what comes before, so the encoder is asked about one.
A group is the bytes of an int32 array, with its most common token first.
"""

from collections.abc import Callable, Hashable, Iterator
from functools import lru_cache

import numpy as np

from lmfe_heal import kernel
from lmfe_heal.healing.branches import Path
from lmfe_heal.healing.cover.shapes import by_shape, lead_of
from lmfe_heal.vocabulary.encoder import Merge
from lmfe_heal.vocabulary.tree import PrefixTree

Ask = Callable[[bytes, int], frozenset[Path]]
"""The paths that the encoder gives a text when a certain token comes next."""

MOST_KEPT_BYTES = 8 << 20
_OVERHEAD = 200

_BEFORE_WORD = (b"a", b"a ", b"a    ", b"a\n")
"""Words that keep their space after each of these, on the same paths, fare alike after any text."""


class Grouper:
    def __init__(self, tree: PrefixTree, piece: Callable[[int], bytes | None], merge: Merge) -> None:
        self._tree = tree
        self._piece = piece
        last_part, partition = kernel.bpe(tree.text, tree.offsets, merge if callable(merge) else None)
        self._partition = partition
        self._last_part = lru_cache(maxsize=1024)(last_part)
        self._is_in_a_token = _pairs_in_tokens(tree)
        self._kept: dict[Hashable, list[bytes]] = {}
        self._kept_bytes = 0

    def last_gap(self, text: bytes) -> int:
        """The last offset between two bytes that no token holds side by side, or 0."""
        gaps = (at for at in range(len(text) - 1, 0, -1) if not self._is_in_a_token[text[at - 1], text[at]])
        return next(gaps, 0)

    def groups(self, text: bytes, first: int, word_starts: set[int], ask: Ask) -> Iterator[tuple[int, bytes]]:
        """For each offset from `first` on, the tokens that may cover the text from there, in groups."""
        lead, gap = lead_of(text), self.last_gap(text)
        origins = {max(at, gap) for at in word_starts}
        for start in range(first, len(text)):
            # If a token begins here, the one before it is the last of its word so far, encoded alone.
            lefts = frozenset([self._last_part(text[at:start]) for at in origins if at < start])
            for group in self._groups_at(text[start:], lead, lefts, start in word_starts, ask):
                yield start, group

    def _groups_at(
        self, rest: bytes, lead: bytes, lefts: frozenset[bytes], may_start_word: bool, ask: Ask
    ) -> list[bytes]:
        shapes = self._recall((rest, lead), lambda: by_shape(self._tree, rest, lead))
        words = []
        if rest[0] == 0x20 and all(left[-1:].isspace() for left in lefts):
            # After whitespace, all words keep their space or none does. That spares tracing half the tokens.
            words = self._recall((rest, lead, "words"), lambda: self._words(shapes, rest, ask))
            shapes = self._recall((rest, lead, "blanks"), lambda: [g for g in shapes if not self._is_word(g)])
        key = rest, lead, lefts, may_start_word
        return words + self._recall(key, lambda: self._split(shapes, lefts, may_start_word))

    def _words(self, shapes: list[bytes], rest: bytes, ask: Ask) -> list[bytes]:
        """After a lone space come a hundred shapes, but one pre-tokeniser tells few of them apart."""
        alike: dict[Hashable, list[bytes]] = {}
        for group in sorted(filter(self._is_word, shapes), key=leader):
            answers = tuple(ask(head, leader(group)) for head in _BEFORE_WORD if rest == b" ")
            alike.setdefault(answers if answers and all(answers) else group, []).append(group)
        return [b"".join(groups) for groups in alike.values()]

    def _split(self, shapes: list[bytes], lefts: frozenset[bytes], may_start_word: bool) -> list[bytes]:
        """Splits by the `lefts` that tokens merge with. Only a word's start could keep one from them all."""
        groups = []
        for joined in shapes:
            apart: list[bytes] = []
            for left in lefts or [b""]:
                apart = [part for group in apart for part in self._partition(left, group) if part]
                freed, joined, unbuilt = self._partition(left, joined)
                apart.append(freed)
                # A token that no merges lead to, such as an added one, follows rules of its own.
                groups += [unbuilt[at : at + 4] for at in range(0, len(unbuilt), 4)]
            groups += filter(None, [*apart, joined] if may_start_word else apart)
        return groups

    def _is_word(self, group: bytes) -> bool:
        """Of tokens that begin with a space, whether these go on with something else."""
        return bool((self._piece(leader(group)) or b"").decode(errors="replace")[1:2].strip())

    def _recall(self, key: Hashable, make: Callable[[], list[bytes]]) -> list[bytes]:
        if (groups := self._kept.get(key)) is None:
            if self._kept_bytes > MOST_KEPT_BYTES:
                self._kept, self._kept_bytes = {}, 0
            groups = self._kept[key] = make()
            self._kept_bytes += _OVERHEAD * (2 + len(groups)) + sum(map(len, groups))
        return groups


def leader(group: bytes) -> int:
    return memoryview(group).cast("i")[0]


def _pairs_in_tokens(tree: PrefixTree) -> memoryview:
    """By two bytes, whether some token holds them side by side."""
    text = np.frombuffer(tree.text, np.uint8)
    pairs = np.zeros(len(text) + 1, np.uint16)
    pairs[1:-1] = text[:-1].astype(np.uint16) << 8 | text[1:]
    pairs[np.frombuffer(tree.offsets, np.int32)] = 0  # Two zero bytes count as a pair, which is safe.
    found = np.zeros((256, 256), np.bool_)
    found.reshape(-1)[pairs] = True
    return found.data
