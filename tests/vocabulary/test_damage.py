"""Tokenizer files that are damaged, saved by an editor, or come with code."""

import codecs
import json
import pickle
import random
import struct

import pytest

from lmfe_heal import Vocabulary, VocabularyError, heal
from lmfe_heal.errors import Error
from lmfe_heal.vocabulary.readers.split_patterns import LLAMA3
from lmfe_heal.vocabulary.readers.tiktoken import TiktokenEncoder
from tests.support import sources
from tests.vocabulary import samples

BYTES = [bytes([byte]) for byte in range(256)]
BPE = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a", "b", "ab", "</s>"], "merges": ["a b"]}
UNIGRAM = {"model": "t5", "tokens": ["<unk>", "a", "</s>"], "token_type": [2, 1, 3], "scores": [0.0] * 3}


def pair_of_files():
    table = json.loads(samples.byte_level().to_str())["model"]["vocab"] | {"</s>": 258}
    return {"vocab.json": json.dumps(table, indent=1), "merges.txt": "#version: 0.2\na b\nĠ ab\n"}


TEXT_FILES = {
    "json": {"tokenizer.json": samples.byte_level().to_str(pretty=True)},
    "ranks": {"tokenizer.model": samples.rank_lines(BYTES)},
    "tekken": {"tekken.json": json.dumps(samples.tekken(), indent=1)},
    "merges": pair_of_files(),
}


def load(path):
    return Vocabulary.load(path, eos_token_ids=0, cache=False)


def written(tmp_path, content):
    path = tmp_path / "tokenizer"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def content_of(kind, tmp_path):
    if kind == "gguf":
        return samples.write_gguf(tmp_path / "whole", **BPE).read_bytes().rstrip(b"\0")
    return (
        samples.sentencepiece_model()
        if kind == "sentencepiece"
        else "".join(TEXT_FILES[kind].values()).encode()
    )


@pytest.mark.parametrize("kind", TEXT_FILES)
def test_files_as_an_editor_saves_them(tmp_path, kind):
    listed = {"300": {"content": "<end>", "special": True}}
    settings = json.dumps({"added_tokens_decoder": listed, "eos_token": "<end>"}, indent=1)
    found = []
    for name, save in (
        ("clean", str.encode),
        ("edited", lambda text: codecs.BOM_UTF8 + f"\n{text}\n\n".replace("\n", "\r\n").encode()),
    ):
        (tmp_path / name).mkdir()
        for file, text in (TEXT_FILES[kind] | {"tokenizer_config.json": settings}).items():
            (tmp_path / name / file).write_bytes(save(text))
        vocabulary = Vocabulary.load(tmp_path / name)
        ids = vocabulary._encoder and vocabulary._encoder.encode("ab ab\n")
        found.append((vocabulary.pieces, dict(vocabulary.special_tokens), vocabulary.eos_token_ids, ids))
    assert found[0] == found[1]


@pytest.mark.parametrize("kind", ["json", "ranks", "tekken", "sentencepiece", "gguf"])
def test_a_damaged_file_works_or_raises_our_error(tmp_path, kind):
    original, chance, refused = content_of(kind, tmp_path), random.Random(0), 0
    for _ in range(150):
        data = bytearray(original)
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            vocabulary = load(written(tmp_path, data[: chance.choice([None, chance.randrange(len(data))])]))
            assert vocabulary._encoder is None or isinstance(heal("ab", vocabulary).pending, bytes)
        except Error:
            refused += 1
    assert refused > 50


@pytest.mark.parametrize("kind", ["json", "tekken", "sentencepiece", "gguf"])
def test_a_truncated_file_is_refused(tmp_path, kind):
    whole = content_of(kind, tmp_path)
    assert len(load(written(tmp_path, whole))) > 3
    # SentencePiece's last settings are optional.
    end = whole.rindex(b"identity") - 5 if kind == "sentencepiece" else len(whole)
    for size in range(0, end, end // 400 + 1):
        with pytest.raises(VocabularyError):
            load(written(tmp_path, whole[:size]))


@pytest.mark.parametrize(
    ("after", "skipped", "number", "message"),
    [
        (b"GGUF", 12, 2**40, "metadata fields"),
        (b"GGUF", 20, 2**30, "runs past"),
        (b"ggml.model", 4, 2**30, "runs past"),
        (b"ggml.tokens", 8, 2**27, "items"),
        (b"ggml.tokens", 4, 9 | 4 << 32, "array of arrays"),
        (b"ggml.merges", 16, 2**30, "runs past"),
    ],
)
def test_a_wrong_length_in_a_large_gguf_file(tmp_path, after, skipped, number, message):
    data = bytearray(content_of("gguf", tmp_path))
    struct.pack_into("<Q", data, data.index(after) + len(after) + skipped, number)
    with written(tmp_path, data).open("r+b") as file:
        file.truncate(2**31 - 1)
    with pytest.raises(VocabularyError, match=message):
        load(file.name)


def test_a_gguf_download_that_was_never_filled(tmp_path):
    data = content_of("gguf", tmp_path)
    with pytest.raises(VocabularyError, match="unfinished"):
        load(written(tmp_path, data[: data.index(b"</s>")] + bytes(4096)))


@pytest.mark.parametrize(
    "fields",
    [
        BPE | {"merges": 7},
        BPE | {"merges": [1]},
        BPE | {"token_type": [1, 1, 1, 99]},
        BPE | {"eos_token_id": 1.5},
        UNIGRAM | {"scores": 7},
        UNIGRAM | {"add_space_prefix": -1},
        UNIGRAM | {"precompiled_charsmap": "x"},
    ],
)
def test_a_gguf_field_of_the_wrong_type(tmp_path, fields):
    with pytest.raises(VocabularyError, match="malformed"):
        load(samples.write_gguf(tmp_path / "a.gguf", **fields))


@pytest.mark.parametrize(
    ("kind", "old", "new", "message"),
    [
        ("sentencepiece", b"ab", b"\xff\xff", "damaged"),
        ("tekken", b'special_tokens": 20', b'special_tokens": 2000000000', "special tokens"),
        ("ranks", b"YQ==", b"Y\0Q==", "offset"),
        ("ranks", b" 255", b" 9999255", "id 9999255"),
        ("json", b'"!": 0', b'"!": 9999999', "id 9999999"),
    ],
)
def test_one_wrong_value(tmp_path, kind, old, new, message):
    with pytest.raises(VocabularyError, match=message):
        load(written(tmp_path, content_of(kind, tmp_path).replace(old, new)))


def test_a_fault_that_shows_only_in_encoding_is_our_error(tmp_path):
    no_unknown = content_of("json", tmp_path).replace(b'"unk_token": null', b'"unk_token": "?!"')
    with pytest.raises(VocabularyError, match="can't encode"):
        heal("x", load(written(tmp_path, no_unknown.replace(b'"x":', b'"xx":'))))
    with pytest.raises(VocabularyError, match="can't encode"):
        TiktokenEncoder(BYTES[:50], LLAMA3, {}, ()).encode("xyz")


def test_tiktoken_takes_a_very_long_run_of_spaces():
    text = "a" + " " * 1_100_000 + "b"
    assert bytes(TiktokenEncoder(BYTES, LLAMA3, {}, ()).encode(text)) == text.encode()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer.model", "tokenizer.pkl"])
def test_nothing_of_a_model_is_run_and_nothing_is_asked(tmp_path, monkeypatch, name):
    sign, folder = tmp_path / "it-ran", tmp_path / "model"
    folder.mkdir()
    monkeypatch.setattr("builtins.input", lambda *_: sign.touch() or "y")
    monkeypatch.chdir(folder)
    config = {"auto_map": {"AutoTokenizer": ["custom.Custom", None]}, "tokenizer_class": "Custom"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "custom.py").write_text(f"open({str(sign)!r}, 'w')")
    (folder / name).write_bytes(pickle.dumps(Trap(sign)))
    with pytest.raises(VocabularyError):
        Vocabulary.load(folder)
    samples.model_folder(folder, samples.byte_level())
    for _ in ("cold", "warm"):
        assert heal("ab", Vocabulary.load(folder), mode=0).input_ids == [256]
    assert not sign.exists()


def test_an_unfinished_list_of_merges_is_refused(tmp_path):
    from huggingface_hub import hf_hub_download

    (tmp_path / "vocab.json").symlink_to(hf_hub_download(sources.GPT2, "vocab.json"))
    for merges, message in (("Ġ t\nĠ a\n", "unfinished"), ("Ġ t\nĠ", "not a valid")):
        (tmp_path / "merges.txt").write_text(merges, encoding="utf-8")
        with pytest.raises(VocabularyError, match=message):
            load(tmp_path)
