"""`from_tokenizer` on each kind of object, from its table and by decoding."""

import gc
import json
import pickle
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec

import pytest
from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor
from tiktoken import Encoding
from tokenizers import AddedToken, decoders
from transformers import AutoTokenizer

from lmfe_heal import Vocabulary
from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary import sharing
from lmfe_heal.vocabulary.readers import split_patterns
from tests.support import sources
from tests.vocabulary import samples
from tests.vocabulary.samples import TEXTS, assert_spells


def auto(source):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(source)


def processor(**options):
    return SentencePieceProcessor(model_file=str(sources.mistral_file()), **options)


def sentencepiece_backed():
    from transformers.tokenization_utils_sentencepiece import SentencePieceBackend

    return SentencePieceBackend(vocab_file=str(sources.mistral_file()), eos_token="</s>", unk_token="<unk>")


def byt5():
    from transformers import ByT5Tokenizer

    return ByT5Tokenizer()


def encoding(pieces=None):
    pieces = pieces or [*(bytes([byte]) for byte in range(256)), b"ab", b" ab"]
    ranks = {piece: rank for rank, piece in enumerate(pieces)}
    special = {"<|endoftext|>": len(ranks) + 2}
    return Encoding("test", pat_str=split_patterns.GPT2, mergeable_ranks=ranks, special_tokens=special)


def whole_characters(piece):
    return piece if piece and piece.decode(errors="ignore").encode() == piece else None


class Letters:
    """A tokenizer that has no table."""

    eos_token_id, vocab_size = 3, 4

    def encode(self, text):
        return ["0 a".index(character) for character in text]

    def decode(self, ids):
        return "".join("0 a$"[token] for token in ids)


def test_transformers(smollm2):
    tokenizer = auto(sources.SMOLLM2)
    tokenizer(TEXTS, truncation=True, max_length=2, padding=True)
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    assert (vocabulary.pieces, vocabulary.eos_token_ids) == (smollm2.pieces, (2,))
    assert_spells(vocabulary)


def test_transformers_gets_the_models_end_tokens_from_its_folder(tmp_path):
    samples.model_folder(
        tmp_path,
        samples.byte_level(["<a>", "<b>", "<c>"]),
        tokenizer_config={"eos_token": "<a>", "tokenizer_class": "PreTrainedTokenizerFast"},
        generation_config={"eos_token_id": [260]},
    )
    tokenizer = auto(tmp_path)
    assert set(Vocabulary.from_tokenizer(tokenizer).eos_token_ids) == {258, 260}
    tokenizer.eos_token = "<b>"
    assert set(Vocabulary.from_tokenizer(tokenizer).eos_token_ids) == {259, 260}


def test_transformers_backed_by_sentencepiece(mistral):
    tokenizer = sentencepiece_backed()
    assert Vocabulary.from_tokenizer(tokenizer).pieces == mistral.pieces
    assert_spells(Vocabulary.from_tokenizer(tokenizer), lead=b" ")
    tokenizer.add_tokens(["café au lait"])
    assert Vocabulary.from_tokenizer(tokenizer).pieces[32000] == "café au lait".encode()


def test_transformers_written_in_python():
    vocabulary = Vocabulary.from_tokenizer(byt5())
    assert vocabulary.pieces[:260] == (None, None, None, *(bytes([byte]) for byte in range(256)), None)
    assert (vocabulary.eos_token_ids, vocabulary._encoder.start_ids) == ((1,), ())
    assert_spells(vocabulary)


def test_mistrals_own_tokenizer_bare_and_inside_transformers(mistral):
    from transformers import MistralCommonBackend

    backend = MistralCommonBackend(sources.mistral_file())
    for tokenizer in (backend, backend.tokenizer):
        vocabulary = Vocabulary.from_tokenizer(tokenizer)
        assert (vocabulary.pieces, vocabulary.eos_token_ids) == (mistral.pieces, (2,))


def test_sentencepiece_keeps_duplicates_and_ignores_the_processors_options(mistral):
    vocabulary = Vocabulary.from_tokenizer(processor(add_bos=True, add_eos=True, out_type=str))
    assert vocabulary.pieces == mistral.pieces
    assert vocabulary._tree.prefixes_of(b'"') == [37, 28739]
    assert vocabulary.special_tokens == {"<unk>": 0, "<s>": 1, "</s>": 2}
    assert vocabulary._encoder.encode(TEXTS[0]) == processor().encode(TEXTS[0])
    assert vocabulary._encoder.start_ids == (1,)


def test_tiktoken(gpt2):
    vocabulary = Vocabulary.from_tokenizer(encoding(gpt2.pieces[:-1]))
    assert (vocabulary.pieces, vocabulary.eos_token_ids) == ((*gpt2.pieces, None, None), (50258,))
    assert [vocabulary._encoder.encode(text) for text in TEXTS] == [
        gpt2._encoder.encode(text) for text in TEXTS
    ]
    assert vocabulary._encoder.encode_special("<|endoftext|>") == [50258]
    assert vocabulary._encoder.merge == "by id"


@pytest.mark.skipif(find_spec("exllamav2") is None, reason="needs exllamav2")
def test_exllamav2(tmp_path, smollm2, smollm2_tokenizer):
    smollm2_tokenizer.add_tokens([AddedToken("\t\t \t", normalized=False)])
    samples.model_folder(tmp_path, smollm2_tokenizer, added_tokens={"\t\t \t": 49152})
    # In its own process, because an empty module stands in for the engine's extension.
    script = f"""
import copy, pathlib, pickle, sys, types
sys.modules["exllamav2_ext"] = types.ModuleType("exllamav2_ext")
from exllamav2 import ExLlamaV2Config, ExLlamaV2Tokenizer
from lmfe_heal import Vocabulary
config = ExLlamaV2Config()
config.model_dir, config.generation_config = {str(tmp_path)!r}, {{"eos_token_id": [0]}}
config.eos_token_id, config.bos_token_id, config.pad_token_id = 2, 1, 2
tokenizer = ExLlamaV2Tokenizer(config)
ways = [Vocabulary.from_tokenizer(tokenizer, use_piece_id_mapping=table) for table in (True, False)]
assert Vocabulary.from_tokenizer(tokenizer) is ways[0] and tokenizer.id_to_piece is None
started = copy.copy(tokenizer)
started.get_id_to_piece_list()
ways.append(Vocabulary.from_tokenizer(started))
pathlib.Path({str(tmp_path)!r}, "ways").write_bytes(pickle.dumps(ways))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    table, decoded, from_its_list = pickle.loads((tmp_path / "ways").read_bytes())
    assert (table.pieces, set(table.eos_token_ids)) == ((*smollm2.pieces, b"\t\t \t"), {0, 2})
    assert decoded.pieces == tuple(map(whole_characters, table.pieces))
    assert from_its_list.pieces == table.pieces


@pytest.mark.parametrize(
    "make",
    [
        lambda: auto(sources.GPT2),
        lambda: auto(sources.T5),
        lambda: SentencePieceProcessor(model_file=hf_hub_download(sources.T5, "spiece.model")),
        processor,
        samples.byte_fallback,
        encoding,
        byt5,
    ],
)
def test_decoding_agrees_with_the_table_on_whole_characters(make):
    tokenizer = make()
    table = Vocabulary.from_tokenizer(tokenizer)
    decoded = Vocabulary.from_tokenizer(tokenizer, use_piece_id_mapping=False)
    assert decoded.pieces == tuple(map(whole_characters, table.pieces))
    assert decoded.eos_token_ids == table.eos_token_ids


def test_a_tokenizer_with_no_table_is_decoded_on_request():
    with pytest.raises(VocabularyError, match="use_piece_id_mapping=False"):
        Vocabulary.from_tokenizer(Letters())
    vocabulary = Vocabulary.from_tokenizer(Letters(), use_piece_id_mapping=False)
    assert (vocabulary.pieces, vocabulary.eos_token_ids) == ((b"0", b" ", b"a", None), (3,))


def test_a_tokenizer_with_a_custom_decoder_is_decoded_on_request():
    class Shouting:
        def decode_chain(self, names):
            return [name.replace("Ġ", " ").replace("b", "B") for name in names]

    tokenizer = samples.byte_level()
    tokenizer.decoder = decoders.Decoder.custom(Shouting())
    with pytest.raises(VocabularyError, match="use_piece_id_mapping=False"):
        Vocabulary.from_tokenizer(tokenizer)
    vocabulary = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=258, use_piece_id_mapping=False)
    assert vocabulary.pieces[256:] == (b"aB", b" aB", None)


@pytest.mark.parametrize("use_table", [True, False])
@pytest.mark.parametrize("wrong", ["gpt2", None, 7, [b"a"]])
def test_what_is_no_tokenizer_is_refused(wrong, use_table):
    with pytest.raises(VocabularyError):
        Vocabulary.from_tokenizer(wrong, use_piece_id_mapping=use_table)


def test_one_object_gives_one_vocabulary_and_one_tree():
    tokenizer = samples.byte_level(["</s>", "<b>"])
    with ThreadPoolExecutor(4) as pool:
        [vocabulary] = set(pool.map(Vocabulary.from_tokenizer, [tokenizer] * 8))
    assert Vocabulary.from_tokenizer(tokenizer, eos_token_ids=[258]) is vocabulary
    assert Vocabulary.from_tokenizer(vocabulary) is vocabulary
    other = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=[259])
    assert (other.eos_token_ids, other._tree) == ((259,), vocabulary._tree)


def test_text_that_is_made_an_end_token_is_so_only_there():
    tokenizer = samples.byte_level()
    assert Vocabulary.from_tokenizer(tokenizer, eos_token_ids=256)._tree.prefixes_of(b"ab") == [64]
    assert Vocabulary.from_tokenizer(tokenizer)._tree.prefixes_of(b"ab") == [64, 256]


def test_tokens_added_later_are_seen():
    tokenizer = samples.byte_level()
    before = Vocabulary.from_tokenizer(tokenizer)
    tokenizer.add_tokens(["new"])
    assert Vocabulary.from_tokenizer(tokenizer).pieces[259] == b"new"
    tokenizer.add_special_tokens(["ab"])
    assert Vocabulary.from_tokenizer(tokenizer).pieces[256] is None
    assert (len(before), before._encoder.encode("new")) == (259, [77, 68, 86])


@pytest.mark.parametrize(
    "make", [samples.byte_level, processor, encoding, byt5, Letters, lambda: auto(sources.SMOLLM2)]
)
def test_a_dropped_tokenizer_frees_its_vocabulary(make):
    tokenizer = make()
    vocabulary = Vocabulary.from_tokenizer(tokenizer, use_piece_id_mapping=make is not Letters)
    ids = vocabulary._encoder.encode("a a")
    encoder, reference = vocabulary._encoder, weakref.ref(vocabulary)
    del vocabulary
    assert reference() is not None
    del tokenizer
    if reference() is not None:
        gc.collect()
    assert reference() is None
    assert encoder.encode("a a") == ids


@pytest.mark.parametrize("slots", [(), ("__dict__",)])
def test_objects_that_take_no_weak_reference_are_remembered_but_not_for_ever(slots):
    kind = type("Tokenizer", (), {"__slots__": slots})
    tokenizer = kind()
    reference = weakref.ref(sharing.remembered(tokenizer, 0, 0, Letters))
    assert sharing.remembered(tokenizer, 0, 0, Letters) is reference()
    del tokenizer
    for _ in range(10):
        sharing.remembered(kind(), 0, 0, Letters)
    assert reference() is None


@pytest.mark.parametrize("file", ["generation_config.json", "config.json"])
def test_the_models_end_tokens_count_even_if_they_are_not_special(tmp_path, file):
    tokenizer = AutoTokenizer.from_pretrained(sources.SMOLLM2)
    tokenizer.add_tokens(["<|result>"])
    (tmp_path / file).write_text(json.dumps({"eos_token_id": [0, 49152, 500]}))
    tokenizer.name_or_path = str(tmp_path)
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    assert vocabulary.eos_token_ids == (2, 0, 49152) and vocabulary.pieces[49152] is None
