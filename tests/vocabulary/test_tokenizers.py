"""Tokenizers of the `tokenizers` library."""

import json

import pytest
from huggingface_hub import hf_hub_download
from tokenizers import AddedToken, Tokenizer, decoders, models, pre_tokenizers, processors

from lmfe_heal import Vocabulary
from lmfe_heal.errors import LimitError, VocabularyError
from lmfe_heal.vocabulary.readers import spelling
from lmfe_heal.vocabulary.readers.tokenizers import read
from lmfe_heal.vocabulary.readers.tokenizers_encoder import TokenizersEncoder
from lmfe_heal.vocabulary.settings import Settings
from tests.support import sources
from tests.vocabulary import samples
from tests.vocabulary.samples import TEXTS, assert_spells, spelled


@pytest.fixture(scope="module")
def t5():
    return Tokenizer.from_file(hf_hub_download(sources.T5, "tokenizer.json"))


def test_real_vocabularies_spell_what_they_encode(gpt2, smollm2, mistral):
    assert_spells(gpt2)
    assert_spells(smollm2)
    assert_spells(mistral, lead=b" ")


def test_byte_level_pieces_keep_their_space_and_their_partial_characters(gpt2):
    assert gpt2.pieces[995] == b" world"
    assert {piece[0] for piece in gpt2.pieces if piece and len(piece) == 1} == set(range(256))
    assert (gpt2.pieces[50256], gpt2.special_tokens) == (None, {"<|endoftext|>": 50256})


@pytest.mark.parametrize("odd", ["aÿþb", "ÿ", "þ", "plain 好"])
def test_bulk_conversion_equals_one_by_one(odd):
    names = ["Ġa", odd, "þÿ", "", "Ċ"]
    assert spelling.byte_level_pieces(names) == [spelling.byte_level_piece(name) for name in names]


@pytest.mark.parametrize("keep_decoder", [True, False])
def test_byte_fallback(keep_decoder):
    state = json.loads(samples.byte_fallback().to_str())
    tokenizer = Tokenizer.from_str(json.dumps(state if keep_decoder else state | {"decoder": None}))
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    assert vocabulary.pieces == (None, None, None, *(bytes([byte]) for byte in range(256)), b" ", b"a", b" a")
    assert_spells(vocabulary, lead=b" ")


def test_unigram(t5):
    vocabulary = Vocabulary.from_tokenizer(t5)
    assert spelled(vocabulary, t5.encode(TEXTS[0], add_special_tokens=False).ids) == b" " + TEXTS[0].encode()
    assert vocabulary.pieces[:4] == (None, None, None, b" ")
    assert (vocabulary.eos_token_ids, vocabulary._encoder.start_ids) == ((1,), ())
    assert vocabulary._encoder.merge is None


def test_unigram_does_not_find_special_tokens_in_ordinary_text(t5):
    encoder = Vocabulary.from_tokenizer(t5)._encoder
    assert {0, 1, 32099}.isdisjoint(encoder.encode("a</s> <pad> <extra_id_0> ＜/s＞"))
    assert encoder.encode_special("a</s>")[-1] == 1
    assert encoder.encode("{")[-1] == 2


@pytest.mark.parametrize("make", [samples.byte_level, samples.byte_fallback])
def test_an_ordinary_added_token_is_the_text_that_it_is_found_in(make):
    tokenizer = make()
    tokenizer.add_tokens([AddedToken(name, normalized=False) for name in ("    ", "café", "<think>")])
    tokenizer.add_special_tokens(["<tool>"])
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    assert vocabulary.pieces[-4:] == (b"    ", "café".encode(), b"<think>", None)
    size = len(vocabulary)
    assert vocabulary._encoder.encode("café<think>    ") == [size - 3, size - 2, size - 4]
    assert size - 1 not in vocabulary._encoder.encode("<tool>")
    assert vocabulary._encoder.encode_special("<tool>") == [size - 1]


@pytest.mark.parametrize("make", [samples.byte_level, samples.byte_fallback])
@pytest.mark.parametrize("before", [[], [80]], ids=["alone", "after a letter"])
def test_decoded_texts_give_the_tables_pieces_even_if_they_lost_spaces(make, before):
    tokenizer = make()
    skip = len(tokenizer.decode(before))
    decoded = [tokenizer.decode([*before, token])[skip:] for token in range(tokenizer.get_vocab_size())]
    assert read(tokenizer, Settings(), decoded).table.pieces == Vocabulary.from_tokenizer(tokenizer).pieces


def test_gaps_in_the_table_are_unused_ids():
    tokenizer = Tokenizer(models.BPE({"a": 0, "</s>": 1, "b": 5}, []))
    tokenizer.add_special_tokens(["</s>"])
    assert Vocabulary.from_tokenizer(tokenizer).pieces == (b"a", None, None, None, None, b"b")


def test_an_absurd_id_is_refused():
    with pytest.raises(LimitError, match="max_token_id"):
        Vocabulary.from_tokenizer(Tokenizer(models.BPE({"a": 0, "b": 2**31}, [])), eos_token_ids=0)


def test_the_encoder_ignores_truncation_and_padding_and_leaves_them_alone(smollm2_tokenizer):
    expected = smollm2_tokenizer.encode(TEXTS[0]).ids
    smollm2_tokenizer.enable_truncation(3)
    smollm2_tokenizer.enable_padding(length=64)
    encoder = Vocabulary.from_tokenizer(smollm2_tokenizer)._encoder
    assert encoder.encode(TEXTS[0]) == encoder.encode_special(TEXTS[0]) == expected
    assert smollm2_tokenizer.truncation["max_length"] == 3
    assert smollm2_tokenizer.encode("<|im_end|>").ids[0] == 2


def test_start_ids_are_what_goes_before_a_text_and_not_after():
    tokenizer = samples.byte_fallback()
    special = [("<s>", 1), ("</s>", 2)]
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=special)
    encoder = Vocabulary.from_tokenizer(tokenizer)._encoder
    assert (encoder.start_ids, encoder.encode("a")) == ((1,), [261])


@pytest.mark.parametrize("word", [" unbelievably", " Tokenisation", " aaaaaaa"])
def test_merging_in_the_given_order_is_what_the_tokenizer_does(vocabulary, word):
    encoder = vocabulary._encoder
    # Of duplicate pieces the later is the ordinary one, and the earlier the fallback byte.
    id_of = {piece: token for token, piece in enumerate(vocabulary.pieces)}
    ids = [id_of[bytes([byte])] for byte in word.encode()]
    while merges := [
        (m[0], at, m[1]) for at in range(len(ids) - 1) if (m := encoder.merge(*ids[at : at + 2]))
    ]:
        _, at, merged = min(merges)
        ids[at : at + 2] = [merged]
    assert ids == encoder.encode("a" + word)[1:]


def test_merges_are_found_whatever_their_names_hold():
    pairs = [("]", ","), ("],", "["), ('"', "],["), ('"],[', '"'), ("\\", '"'), ("\n", "é"), ("}", "\x01")]
    names = list(dict.fromkeys(name for left, right in pairs for name in (left, right, left + right)))
    tokenizer = Tokenizer(models.BPE({name: token for token, name in enumerate(names)}, pairs))
    merge = TokenizersEncoder(tokenizer, {}, None).merge
    found = {(a, b): merge(names.index(a), names.index(b)) for a in names for b in names}
    expected = {pair: (rank, names.index("".join(pair))) for rank, pair in enumerate(pairs)}
    assert {pair: merged for pair, merged in found.items() if merged} == expected


def _without_spaces(model, decoder=None):
    tokenizer = Tokenizer(model)
    tokenizer.pre_tokenizer = pre_tokenizers.Whitespace()
    if decoder:
        tokenizer.decoder = decoder
    return tokenizer


@pytest.mark.parametrize("use_table", [True, False])
@pytest.mark.parametrize(
    "tokenizer",
    [
        _without_spaces(models.WordPiece({"[UNK]": 0, "a": 1, "##a": 2, "0": 3}), decoders.WordPiece()),
        _without_spaces(models.WordLevel({"[UNK]": 0, "a": 1, "0": 2}, unk_token="[UNK]")),
        _without_spaces(
            models.BPE({"[UNK]": 0, "a</w>": 1, "0</w>": 2}, [], end_of_word_suffix="</w>"),
            decoders.BPEDecoder(),
        ),
    ],
)
def test_tokens_that_do_not_spell_a_text_are_refused(tokenizer, use_table):
    with pytest.raises(VocabularyError, match="do not spell a text"):
        Vocabulary.from_tokenizer(tokenizer, eos_token_ids=0, use_piece_id_mapping=use_table)
