"""The kernel's merges, in C and in Python, against merging the whole text."""

import random
from array import array
from itertools import pairwise

import pytest

from lmfe_heal import kernel
from lmfe_heal.kernel import bpe_twin

KERNELS = pytest.mark.parametrize("bpe", [kernel.bpe, bpe_twin.bpe], ids=["chosen", "twin"])


def table(pieces):
    return kernel.concatenate(tuple(pieces))[:2]


def merged(data, ranks):
    parts = [bytes([byte]) for byte in data]
    while found := [(ranks[pair], at) for at, pair in enumerate(pairwise(parts)) if pair in ranks]:
        at = min(found)[1]
        parts[at : at + 2] = [parts[at] + parts[at + 1]]
    return parts


@KERNELS
@pytest.mark.parametrize("seed", range(20))
def test_random_merges_with_ties_and_in_any_order(bpe, seed):
    rng, pieces, ranks = random.Random(seed), [b"a", b"b"], {}
    for _ in range(40):
        left, right = (rng.choice(pieces[: rng.choice([4, 40])]) for _ in range(2))
        ranks[left, right] = rng.randrange(12)
        pieces = list(dict.fromkeys([*pieces, left + right]))

    def merge(left, right):
        rank = ranks.get((pieces[left], pieces[right]))
        return None if rank is None else (rank, pieces.index(pieces[left] + pieces[right]))

    last_part, partition = bpe(*table(pieces), merge)
    for _ in range(20):
        word = bytes(rng.choices(b"ab", k=rng.randint(1, 40)))
        left = merged(word, ranks)[-1]
        assert last_part(word) == left
        expected = array("i"), array("i"), array("i")
        for token, piece in enumerate(pieces):
            is_apart = merged(word + piece, ranks)[-1] == piece
            expected[2 if merged(piece, ranks) != [piece] else 0 if is_apart else 1].append(token)
        assert partition(left, array("i", range(len(pieces))).tobytes()) == tuple(map(bytes, expected))


@KERNELS
def test_without_a_merge_order_the_lowest_id_goes_first(bpe):
    for pieces, last in (([b"a", b"b", b"ab", b"ba"], b"a"), ([b"a", b"b", b"ba", b"ab"], b"ba")):
        assert bpe(*table(pieces), None)[0](b"aba") == last


@KERNELS
def test_a_character_that_no_merge_gives_is_one_symbol(bpe):
    pieces = [text.encode() for text in ("a", "世", "a世")]
    last_part, _ = bpe(*table(pieces), lambda *pair: (1, 2) if pair == (0, 1) else None)
    assert [last_part(word.encode()) for word in ("a世", "世世", "a界", "")] == [
        pieces[2],
        pieces[1],
        b"\x8c",
        b"",
    ]


@KERNELS
def test_faults_are_raised(bpe):
    _, partition = bpe(*table([b"a", b"aa"]), lambda left, right: 1 / left)
    with pytest.raises(ZeroDivisionError):
        partition(b"a", array("i", [1]).tobytes())
    with pytest.raises(IndexError):
        partition(b"a", array("i", [2]).tobytes())
