"""`load` on folders and on each kind of file."""

import json
import shutil
import sys
import zlib

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from sentencepiece import SentencePieceProcessor
from tokenizers import Regex, pre_tokenizers

from lmfe_heal import Vocabulary
from lmfe_heal.errors import LimitError, VocabularyError
from lmfe_heal.vocabulary import sources as source_files
from lmfe_heal.vocabulary.readers import llama, split_patterns
from tests.support import sources
from tests.vocabulary import samples
from tests.vocabulary.samples import TEXTS, assert_spells

BYTES = [bytes([byte]) for byte in range(256)]


def listed(*names, start, special=True):
    return {str(token): {"content": name, "special": special} for token, name in enumerate(names, start)}


@pytest.mark.parametrize(
    ("settings", "ends"),
    [
        ({}, {258, 259}),
        ({"generation_config": {"eos_token_id": [259, 260]}, "config": {"eos_token_id": 258}}, {259, 260}),
        ({"generation_config": {"eos_token_id": 259}, "tokenizer_config": {"eos_token": "<c>"}}, {259, 260}),
        ({"generation_config": {"eos_token_id": None}, "config": {"eos_token_id": [260]}}, {260}),
        ({"config": {"text_config": {"eos_token_id": 260}}}, {260}),
        ({"config": {"eos_token_id": 2}, "special_tokens_map": {"eos_token": {"content": "<c>"}}}, {260}),
        ({"generation_config": {"eos_token_id": [198, 260]}}, {198, 260}),
    ],
)
def test_end_tokens_come_from_the_models_files(tmp_path, settings, ends):
    folder = samples.model_folder(tmp_path, samples.byte_level(["</s>", "<|im_end|>", "<c>"]), **settings)
    for source in (folder, str(folder / "tokenizer.json")):
        vocabulary = Vocabulary.load(source)
        assert set(vocabulary.eos_token_ids) == ends
        assert {token for token, piece in enumerate(vocabulary.pieces) if not piece} == ends | {258, 259, 260}
        assert Vocabulary.load(source, eos_token_ids=[258]).eos_token_ids == (258,)


def test_a_missing_end_token_is_asked_for(tmp_path):
    folder = samples.model_folder(tmp_path, samples.byte_level(["<c>"]))
    with pytest.raises(VocabularyError, match="pass eos_token_ids"):
        Vocabulary.load(folder)
    with pytest.raises(VocabularyError, match="has 259"):
        Vocabulary.load(folder, eos_token_ids=259)


def test_a_file_with_its_own_name_ignores_its_neighbours(tmp_path):
    samples.model_folder(tmp_path, samples.byte_level(), config=["about something else"])
    assert Vocabulary.load((tmp_path / "tokenizer.json").rename(tmp_path / "mine.json")).eos_token_ids == (
        258,
    )


def test_tokens_that_only_the_settings_list_or_call_special(tmp_path):
    tokenizer = samples.byte_level()
    tokenizer.add_tokens(["<turn>"])
    added = listed("<turn>", "<late>", start=259) | listed("   ", start=261, special=False)
    config = {
        "added_tokens_decoder": added | listed("<far>", start=270),
        "add_bos_token": True,
        "bos_token": "<turn>",
    }
    vocabulary = Vocabulary.load(samples.model_folder(tmp_path, tokenizer, tokenizer_config=config))
    assert vocabulary.pieces[258:] == (None, None, None, b"   ", *[None] * 9)
    assert vocabulary._encoder.encode_special("<turn><late>   <far>") == [259, 260, 261, 270]
    assert (
        samples.spelled(vocabulary, vocabulary._encoder.encode("<turn><late><far>")) == b"<turn><late><far>"
    )
    assert vocabulary._encoder.start_ids == (259,)


def test_a_sentencepiece_folder_with_added_tokens(tmp_path, mistral_copy):
    added = listed("<|im_end|>", start=32000) | listed("<b>", start=32001, special=False)
    config = {"added_tokens_decoder": added, "eos_token": "<|im_end|>", "add_bos_token": False}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    vocabulary = Vocabulary.load(tmp_path)
    assert (vocabulary.pieces[32000:], vocabulary.eos_token_ids) == ((None, b"<b>"), (32000,))
    assert vocabulary._encoder.encode_special("<b><|im_end|>") == [32001, 32000]
    assert vocabulary._encoder.start_ids == ()


def test_a_sentencepiece_file_that_the_model_renumbers_is_refused(tmp_path, mistral_copy):
    (tmp_path / "added_tokens.json").write_text('{"<s>": 0}')
    with pytest.raises(VocabularyError, match="numbers its tokens unlike"):
        Vocabulary.load(tmp_path)


def test_sentencepiece_control_tokens_are_special_and_its_own_symbols_text():
    vocabulary = Vocabulary.load(sources.mistral_file("mistral_instruct_tokenizer_240323.model.v3"))
    assert (vocabulary.special_tokens["[INST]"], vocabulary.pieces[3]) == (3, None)
    assert b"[REFERENCE_DOC_1]" in vocabulary.pieces
    assert_spells(vocabulary, lead=b" ")


def test_a_hub_model_and_its_sentencepiece_file_agree():
    from_json = Vocabulary.load(sources.T5)
    from_model = Vocabulary.load(hf_hub_download(sources.T5, "spiece.model"))
    assert from_model.pieces[:32000] == from_json.pieces[:32000]
    assert from_model.eos_token_ids == from_json.eos_token_ids == (1,)
    assert from_model._encoder.merge is None


def test_a_folder_with_only_vocab_json_and_merges(tmp_path, gpt2):
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(hf_hub_download(sources.GPT2, name), tmp_path)
    for _ in ("cold", "warm"):
        vocabulary = Vocabulary.load(tmp_path)
        assert (vocabulary.pieces, vocabulary.eos_token_ids) == (gpt2.pieces, gpt2.eos_token_ids)
        assert vocabulary.special_tokens == gpt2.special_tokens
        assert all(vocabulary._encoder.encode(text) == gpt2._encoder.encode(text) for text in TEXTS)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "Qwen2Tokenizer"}')
    assert len(Vocabulary.load(tmp_path)._encoder.encode("1815")) == 4


def test_an_unknown_tiktoken_file_asks_for_what_it_lacks(tmp_path, gpt2):
    path = tmp_path / "ranks.tiktoken"
    path.write_text(samples.rank_lines(gpt2.pieces[:-1]))
    with pytest.raises(VocabularyError, match=r"pass eos_token_ids, or give a tiktoken\.Encoding"):
        Vocabulary.load(path)
    vocabulary = Vocabulary.load(tmp_path, eos_token_ids=[50256])
    assert (vocabulary.pieces, vocabulary._encoder) == (gpt2.pieces, None)


@pytest.mark.parametrize(("index", "count", "ends"), [(0, 256, {1, 8, 9}), (1, 2048, {1, 7, 8})])
def test_a_known_tiktoken_file_gets_its_special_tokens(tmp_path, monkeypatch, index, count, ends):
    known = list(llama.BY_CHECKSUM.values())[index]
    monkeypatch.setitem(llama.BY_CHECKSUM, zlib.crc32(b"".join(BYTES)), known)
    (tmp_path / "tokenizer.model").write_text(samples.rank_lines(BYTES))
    vocabulary = Vocabulary.load(tmp_path)
    assert (len(vocabulary), len(vocabulary.special_tokens)) == (256 + count, count)
    assert ({token - 256 for token in vocabulary.eos_token_ids}, vocabulary._encoder.start_ids) == (
        ends,
        (256,),
    )
    assert_spells(vocabulary)


def test_tekken():
    from mistral_common.tokens.tokenizers.tekken import Tekkenizer

    path = sources.mistral_file("tekken_240718.json")
    theirs, vocabulary = Tekkenizer.from_file(path), Vocabulary.load(path)
    assert vocabulary.pieces == (*[None] * 1000, *map(theirs.id_to_byte_piece, range(1000, 131072)))
    assert (vocabulary.eos_token_ids, vocabulary._encoder.start_ids) == ((2,), (1,))
    assert vocabulary._encoder.encode_special("[INST]") == [3]
    for text in TEXTS:
        assert vocabulary._encoder.encode(text) == theirs.encode(text, bos=False, eos=False)


def test_tekken_names_its_extra(monkeypatch):
    path = sources.mistral_file("tekken_240718.json")
    monkeypatch.setitem(sys.modules, "mistral_common.tokens.tokenizers.tekken", None)
    with pytest.raises(VocabularyError, match=r"\[tekken\] extra"):
        Vocabulary.load(path)


def test_gguf_of_byte_level_bpe(tmp_path, smollm2, smollm2_tokenizer):
    merges = [" ".join(pair) for pair in json.loads(smollm2_tokenizer.to_str())["model"]["merges"]]
    names = [*map(smollm2_tokenizer.id_to_token, range(49152)), "é é", "[PAD49153]", "<unused>"]
    types = [1 if piece else 3 for piece in smollm2.pieces] + [4, 4, 5]
    fields = {"model": "gpt2", "tokens": names, "token_type": types, "merges": merges, "eos_token_id": 2}
    path = samples.write_gguf(tmp_path / "a.gguf", pre="smollm", weights=np.ones((64, 64), "f4"), **fields)
    path.write_bytes(path.read_bytes()[:-8000])  # The weights are not looked at.
    vocabulary = Vocabulary.load(tmp_path)
    assert vocabulary.pieces == (*smollm2.pieces, "é é".encode(), None, None)
    assert (set(vocabulary.eos_token_ids), vocabulary.special_tokens) == ({0, 2, 4}, smollm2.special_tokens)
    for text in TEXTS:
        assert vocabulary._encoder.encode(text) == smollm2._encoder.encode(text)
        assert vocabulary._encoder.encode_special(text) == smollm2_tokenizer.encode(text).ids
    assert Vocabulary.load(samples.write_gguf(path, pre="unheard-of", **fields))._encoder is None


@pytest.mark.parametrize(
    ("ends", "others"),
    [
        (["<eos>", "<turn|>", "<|tool_response>"], ["</s>", "<tool_call|>"]),
        (["<|return|>", "<|call|>", "<|endoftext|>"], ["<|end|>"]),
        (["<|flush|>", "<|calls|>"], ["<|end|>"]),
        (["<|im_end|>", "<|end|>", "</s>", "<|file_sep|>", "[e~["], ["<|user|>"]),
    ],
)
def test_gguf_ends_where_llama_cpp_stops_whatever_type_the_file_gives(tmp_path, ends, others):
    names = ["a", *ends, *others]
    for kind in 1, 4:
        fields = {"model": "gpt2", "tokens": names, "token_type": [kind] * len(names), "eos_token_id": 1}
        vocabulary = Vocabulary.load(samples.write_gguf(tmp_path / "a.gguf", **fields), cache=False)
        assert {names[token] for token in vocabulary.eos_token_ids} == set(ends)
        assert not any(vocabulary.pieces[token] for token in vocabulary.eos_token_ids)


def test_gguf_ends_that_the_file_lists(tmp_path):
    fields = {"eos_token_id": 3, "eos_token_ids": [3, 1], "fim_sep_token_id": 2}
    names = ["a", "<x>", "<y>", "<z>", "<|file_sep|>"]
    path = samples.write_gguf(tmp_path / "a.gguf", model="gpt2", tokens=names, **fields)
    assert Vocabulary.load(path).eos_token_ids == (3, 1, 2)


@pytest.mark.parametrize(
    ("pre", "words"),
    [
        ("default", "I|'|d| getURL| |123|456|7|.|\n"),
        ("glm4", "I|'d| getURL| |123|456|7|.\n"),
        ("seed-coder", "I|'d| getURL| |1|2|3|4|5|6|7|.|\n"),
        ("deepseek-v3", "I|'d| getURL| |123|456|7|.\n"),
        ("kimi-k2", "I'd| get|URL| |123|456|7|.\n"),
        ("tiny_aya", "I'd| get|URL| |1|234|567|.\n"),
        ("tekken-num3", "I|'d| get|URL| |1|234|567|.\n"),
        ("bloom", "I'd| getURL| 1234567|.\n"),
    ],
)
def test_how_gguf_pre_tokenizers_cut(pre, words):
    assert "|".join(cut(pre, "I'd getURL 1234567.\n")) == words


def test_every_pre_tokenizer_compiles_and_cuts():
    for pre in split_patterns.BY_GGUF_NAME:
        assert len(cut(pre, "é 日本 12345, a")) > 2, pre


def cut(pre, text):
    splits = [pre_tokenizers.Split(Regex(each), "isolated") for each in split_patterns.BY_GGUF_NAME[pre]]
    return [word for word, _ in pre_tokenizers.Sequence(splits).pre_tokenize_str(text)]


def test_gguf_of_sentencepiece(tmp_path, mistral):
    processor, ids = SentencePieceProcessor(model_file=str(sources.mistral_file())), list(range(32000))
    types = [2, 3, 3] + [6] * 256 + [1] * (32000 - 259)
    fields = {"tokens": processor.id_to_piece(ids), "scores": processor.get_score(ids), "token_type": types}
    vocabulary = Vocabulary.load(
        samples.write_gguf(tmp_path / "a.gguf", model="llama", bos_token_id=1, **fields)
    )
    assert (vocabulary.pieces, vocabulary.eos_token_ids) == (mistral.pieces, (2,))
    assert [vocabulary._encoder.encode(text) for text in TEXTS] == processor.encode(list(TEXTS))
    assert vocabulary._encoder.start_ids == (1,)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": "bert", "tokens": ["a"]}, "'bert' tokenizer"),
        ({"model": "gpt2"}, "holds no vocabulary"),
        ({"model": "gpt2", "tokens": ["a"], "token_type": [1, 1]}, "malformed"),
    ],
)
def test_gguf_without_a_usable_vocabulary(tmp_path, fields, message):
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.load(samples.write_gguf(tmp_path / "a.gguf", **fields))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html>", "not a tokenizer.json, SentencePiece"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("{}".encode("utf-16"), "UTF-16"),
        (b'{"model_type": "llama"}', "not a valid tokenizer.json"),
        (
            b'{"normalizer": {"type": "Precompiled", "precompiled_charsmap": null}}',
            "not a valid tokenizer.json",
        ),
        (b'{"config": {"default_vocab_size": 1}}', "not a valid Tekken"),
        (b"YQ== 0\nYg==\n", "on each line"),
        (b"YQ== 0\nYg== 0\n", "rank twice"),
        (b"\n\x0e\n\x05<unk", "damaged or unfinished SentencePiece"),
        (b"GGUF\x03\0\0\0", "damaged or unfinished GGUF"),
    ],
)
def test_a_wrong_file_is_explained(tmp_path, content, message):
    (tmp_path / "tokenizer.model").write_bytes(content)
    with pytest.raises(VocabularyError, match=message):
        Vocabulary.load(tmp_path)


@pytest.mark.parametrize(
    "content", ["{", "[]", '{"eos_token_id": "2"}', '{"eos_token_id": [1.5]}', "[" * 9000]
)
def test_wrong_settings_are_not_passed_over(tmp_path, content):
    samples.model_folder(tmp_path, samples.byte_level())
    (tmp_path / "generation_config.json").write_text(content)
    with pytest.raises(VocabularyError):
        Vocabulary.load(tmp_path)


def test_wrong_places_are_explained(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for missing in ("./model", "tokenizer.json", "models/llama.gguf", "a/b/c", tmp_path / "model"):
        with pytest.raises(VocabularyError, match="there is no file or folder"):
            Vocabulary.load(missing)
    for wrong in ("", None, samples.byte_level()):
        with pytest.raises(VocabularyError, match="load takes"):
            Vocabulary.load(wrong)
    with pytest.raises(VocabularyError, match=r"has no tokenizer\.json"):
        Vocabulary.load(tmp_path)
    for name in ("a.gguf", "b.gguf"):
        (tmp_path / name).touch()
    with pytest.raises(VocabularyError, match="several tokenizers"):
        Vocabulary.load(tmp_path)


def test_a_hub_failure_is_our_error(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("no route\nand a long story")

    monkeypatch.setattr("huggingface_hub.snapshot_download", refuse)
    with pytest.raises(VocabularyError, match=r"the hub did not give it: no route$"):
        Vocabulary.load("some/model")


def test_a_huge_file_is_refused_unread(tmp_path):
    with (tmp_path / "tokenizer.json").open("wb") as file:
        file.write(b"{")
        file.truncate(source_files.MAX_FILE_BYTES + 1)
    with pytest.raises(LimitError):
        Vocabulary.load(tmp_path)


def test_a_link_to_a_file_is_read_with_the_settings_beside_the_link(tmp_path):
    """That is how the hub's client lays out a model."""
    blobs, snapshot = tmp_path / "blobs", tmp_path / "snapshot"
    blobs.mkdir()
    snapshot.mkdir()
    samples.model_folder(blobs, samples.byte_level(["<a>"]), generation_config={"eos_token_id": 258})
    shutil.move(blobs / "generation_config.json", snapshot)
    (snapshot / "tokenizer.json").symlink_to(blobs / "tokenizer.json")
    assert Vocabulary.load(snapshot / "tokenizer.json").eos_token_ids == (258,)
