"""Builds the covering tree. Every path in it comes from a text that the real encoder has encoded."""

from collections.abc import Sequence
from itertools import accumulate, islice
from weakref import WeakKeyDictionary

import numpy as np

from lmfe_heal.healing.branches import Branch, Ids, Path, as_ids, longest_piece
from lmfe_heal.healing.cover.groups import Grouper, leader
from lmfe_heal.healing.cover.shapes import completions, unfinished
from lmfe_heal.healing.rollback import last_bytes, last_pieces
from lmfe_heal.vocabulary import Vocabulary, encoder_of, table_of
from lmfe_heal.vocabulary.encoder import Encoder, Merge

Leaves = dict[Path, Ids]
"""For each sequence of tokens inside the text, the tokens that may follow it to the end or past it."""

_MARGINS = (2, 8, 32)
"""How many more tokens are encoded than one token could replace. A later try is for a longer ripple."""

_AFTER_PROMPT = ("q", "0", "00", "\n", " ", "\x7f")
"""What may follow a text and move its last splits: a run of spaces, say, leaves its last one to a word."""

_GUARD = "\ue000"
"""A character that merges with nothing. It takes the space that SentencePiece adds before a text."""


def covering_tree(ids: Sequence[int], vocabulary: Vocabulary) -> tuple[int, Branch] | None:
    """How many tokens go, and the tree. None if the tokenizer is not BPE or can't reproduce the text."""
    coverer = _coverer_of(vocabulary)
    if coverer is None:
        return None
    reach = coverer.reach(last_bytes(ids, vocabulary, coverer.longest_piece))
    for margin in _MARGINS:
        window, is_all = _window(ids, vocabulary, reach, margin)
        if not window:
            return 0, Branch()
        is_last_try = is_all or margin == _MARGINS[-1]
        own = coverer.own_path(window)
        if own is None or (own != window and not is_last_try):
            continue
        leaves = coverer.leaves(own, reach)
        count, branch = coverer.below_trunk(_as_tree(leaves), window)
        if count == len(ids):  # The first token stays, as a model needs some input.
            leaves = {path: tokens for path, tokens in leaves.items() if path[:1] == window[:1]}
            return coverer.below_trunk(_as_tree(leaves), window) if leaves and own[0] == window[0] else None
        if count < len(window) or is_last_try:
            return count, branch
    return None


def _window(ids: Sequence[int], vocabulary: Vocabulary, reach: int, margin: int) -> tuple[Path, bool]:
    """The last tokens, from the start of a character, and whether no text token comes before them."""
    pieces, count = last_pieces(ids, vocabulary), 0
    for piece in pieces:
        count += 1
        margin -= reach <= 0
        reach -= len(piece)
        if margin <= -_MARGINS[-1] or (margin <= 0 and not 0x80 <= piece[0] < 0xC0):
            break
    return tuple(map(int, ids[len(ids) - count :])), not any(islice(pieces, 1))


def _as_tree(leaves: Leaves) -> Branch:
    root = Branch()
    for path, tokens in leaves.items():
        branch = root
        for token in path:
            branch = branch.inner.get(token) or branch.inner.setdefault(token, Branch())
        branch.leaves = tokens
    return root


class _Coverer:
    """What is kept for one vocabulary. It must not refer to the vocabulary, which is its weak key."""

    def __init__(self, vocabulary: Vocabulary, encoder: Encoder, merge: Merge) -> None:
        self.longest_piece = longest_piece(vocabulary)
        self._tree = table_of(vocabulary).tree
        self._piece = table_of(vocabulary).piece
        self._encode = encoder.encode
        self._grouper = Grouper(self._tree, self._piece, merge)
        self._guard = "" if self._spell(encoder.encode("a")) == b"a" else _GUARD
        self._guard_size = len(encoder.encode(self._guard))

    def reach(self, text: bytes) -> int:
        """How many of the last bytes one token could cover."""
        sizes = range(min(len(text) - self._grouper.last_gap(text), self.longest_piece), 0, -1)
        return next((size for size in sizes if self._tree.starting_with(text[-size:])), 0)

    def own_path(self, window: Path) -> Path | None:
        """The encoder's tokens for the window's text, or None if they spell another text."""
        text = self._spell(window)
        cut = unfinished(text)
        try:
            whole = text.removesuffix(cut).decode()
        except UnicodeDecodeError:
            return None
        path = tuple(self._tokenize(whole))
        if self._spell(path) + cut != text:
            return None
        return window if cut else path

    def leaves(self, own: Path, reach: int) -> Leaves:
        text = self._spell(own)
        cut = unfinished(text)
        whole = text.removesuffix(cut).decode()
        endings = completions(cut) if cut else _AFTER_PROMPT
        probes = [own, *filter(None, (self._covering(text, whole + ending) for ending in endings))]
        # A word can begin only where some probe has a token begin.
        word_starts = {0} | {at for probe in set(probes) for at in accumulate(map(self._size, probe[:-1]))}
        groups: dict[Path, list[bytes]] = {}
        first = max(len(text) - reach, 0)
        for start, group in self._grouper.groups(text, first, word_starts, self._paths_to):
            for path in self._paths_to(text[:start], leader(group)):
                groups.setdefault(path, []).append(group)
        leaves = {path: np.frombuffer(b"".join(found), np.int32) for path, found in groups.items()}
        for probe in {own} if cut else set(probes):
            if probe[-1] not in (tokens := leaves.get(probe[:-1], as_ids())):
                leaves[probe[:-1]] = np.concatenate([tokens, as_ids(probe[-1:])])
        return leaves

    def below_trunk(self, root: Branch, window: Path) -> tuple[int, Branch]:
        """Cuts off the tokens that all paths share, up to a boundary that the prompt has too."""
        sizes = map(self._size, window)
        counts = {offset: len(window) - index for index, offset in enumerate(accumulate(sizes, initial=0))}
        branch, offset, best = root, 0, (len(window), root)
        while len(branch.inner) + len(branch.leaves) == 1:
            token, branch = next(iter(branch.inner.items()), None) or (int(branch.leaves[0]), Branch())
            offset += self._size(token)
            if offset in counts:
                best = counts[offset], branch
        return best

    def _paths_to(self, head: bytes, token: int) -> frozenset[Path]:
        """The paths that the encoder gives `head` when `token` comes next."""
        piece = self._piece(token) or b""
        witness = head + piece
        cut = unfinished(witness)
        whole = witness.removesuffix(cut).decode(errors="replace")
        if cut:
            endings = completions(cut)
        elif whole[-1].isspace() and whole[-1] != "\n":
            # A line break can join a run to the breaks before it. A text's last space can be split off.
            endings = ("", "\n" if piece.decode(errors="replace").isspace() else "0")
        else:
            endings = ("",)
        found = [self._covering(witness[: len(head) + 1], whole + ending) for ending in endings]
        # Some character will leave a cut token as it is, but we try only a few: a boundary is enough.
        return frozenset(
            path[:-1]
            for path in found
            if path and (cut or path[-1] == token) and self._spell(path[:-1]) == head
        )

    def _covering(self, text: bytes, witness: str) -> Path:
        """The first tokens of `witness` that cover `text`. None of them if the tokenizer has changed it."""
        tokens, spelled = self._tokenize(witness), b""
        for count, token in enumerate(tokens, 1):
            spelled += self._piece(token) or b"\xff"
            if len(spelled) >= len(text):
                return tuple(tokens[:count]) if spelled.startswith(text) else ()
        return ()

    def _size(self, token: int) -> int:
        return len(self._piece(token) or b"")

    def _tokenize(self, text: str) -> list[int]:
        return self._encode(self._guard + text)[self._guard_size :]

    def _spell(self, tokens: Sequence[int]) -> bytes:
        return b"".join([self._piece(token) or b"\xff" for token in tokens])


_coverers: WeakKeyDictionary[Vocabulary, _Coverer | None] = WeakKeyDictionary()


def _coverer_of(vocabulary: Vocabulary) -> _Coverer | None:
    if vocabulary not in _coverers:
        encoder = encoder_of(vocabulary)
        merge = encoder and encoder.merge
        _coverers.setdefault(vocabulary, _Coverer(vocabulary, encoder, merge) if encoder and merge else None)
    return _coverers[vocabulary]
