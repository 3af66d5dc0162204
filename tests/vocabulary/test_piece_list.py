import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from lmfe_heal import Vocabulary
from lmfe_heal.errors import VocabularyError
from tests.vocabulary.samples import TEXTS


def test_special_end_and_empty_pieces_are_no_text():
    pieces = [b"a", b"</s>", b"", None, b"<t>", b"a"]
    vocabulary = Vocabulary(pieces, eos_token_ids=[1], special_tokens={"<t>": 4})
    assert vocabulary.pieces == (b"a", None, None, None, None, b"a")
    assert [vocabulary._piece(token) for token in range(-1, 7)] == [None, *vocabulary.pieces, None]
    assert list(vocabulary._tree.starting_with(b"")) == [0, 5]
    assert (len(vocabulary), vocabulary.special_tokens) == (6, {"<t>": 4})
    assert pieces[1] == b"</s>"


def test_later_changes_to_the_arguments_do_not_reach_it():
    pieces, special = [b"a", None], {"</s>": 1}
    vocabulary = Vocabulary(pieces, eos_token_ids=[1], special_tokens=special)
    pieces[0] = b"b"
    special.clear()
    assert (vocabulary.pieces, vocabulary.special_tokens) == ((b"a", None), {"</s>": 1})
    with pytest.raises(TypeError):
        vocabulary.special_tokens["x"] = 0


@pytest.mark.parametrize("ends", [1, [1, 1], {1}, np.int64(1), np.array(1), np.array([1]), iter([1])])
def test_end_tokens_may_be_given_in_any_usual_way(ends):
    assert Vocabulary([b"a", None], eos_token_ids=ends).eos_token_ids == (1,)


@pytest.mark.parametrize(
    ("pieces", "options", "message"),
    [
        ([b"a", "b", None], {}, "piece 1 is str"),
        ([7, b"a", None], {}, "piece 0 is int"),
        ({b"a": 0}, {}, "list of bytes by id, not dict"),
        ("gpt2", {}, "Vocabulary.load"),
        ([b"a", None], {}, "has 2, but the vocabulary has 2 tokens"),
        ([b"a", None], {"eos_token_ids": [-1]}, "has -1"),
        ([b"a", None], {"eos_token_ids": "</s>"}, "must hold token ids"),
        ([b"a", None], {"eos_token_ids": None}, "must hold token ids"),
        ([b"a", None, None], {"special_tokens": {"x": 9}}, "special_tokens has 9"),
        ([b"a", None, None], {"special_tokens": ["x"]}, "name to its id"),
        ([b"a", None, None], {"special_tokens": {1: "x"}}, "name to its id"),
        ([b"a", None, None], {"encode": "gpt2"}, "function from text"),
    ],
)
def test_bad_arguments_are_named(pieces, options, message):
    with pytest.raises(VocabularyError, match=message):
        Vocabulary(pieces, **{"eos_token_ids": [2], **options})


def test_a_plain_function_encodes_and_special_names_are_read_only_on_request():
    pieces = [bytes([byte]) for byte in range(256)] + [None, None]
    special = {"<a>": 256, "<a>.": 257}
    encoder = Vocabulary(pieces, eos_token_ids=256, encode=str.encode, special_tokens=special)._encoder
    assert encoder.encode("x<a>") == list(b"x<a>")
    assert encoder.encode_special("x<a>.<a>y") == [ord("x"), 257, 256, ord("y")]
    assert Vocabulary(pieces, eos_token_ids=256)._encoder is None


def test_threads_get_one_tree(gpt2):
    vocabulary = Vocabulary(gpt2.pieces, eos_token_ids=gpt2.eos_token_ids)
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: vocabulary._tree, range(8)))) == 1


def test_it_is_freed_without_the_cycle_collector():
    vocabulary = Vocabulary([b"a", None], eos_token_ids=1)
    references = [weakref.ref(vocabulary), weakref.ref(vocabulary._tree)]
    del vocabulary
    assert [reference() for reference in references] == [None, None]


def test_it_pickles_with_its_encoder(vocabulary):
    ids = vocabulary._encoder.encode(TEXTS[2])
    assert vocabulary._encoder.merge is not None
    copy = pickle.loads(pickle.dumps(vocabulary))
    assert (copy.pieces, copy.eos_token_ids) == (vocabulary.pieces, vocabulary.eos_token_ids)
    assert copy.special_tokens == vocabulary.special_tokens
    assert copy._encoder.encode(TEXTS[2]) == ids
    assert copy._tree.prefixes_of(b" the") == vocabulary._tree.prefixes_of(b" the")
