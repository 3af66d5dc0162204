"""The vocabulary of a loaded model, against the engine itself and against the model's file.

LMFE_HEAL_GGUF_FOLDER may name a folder of more models, such as that of `python -m perf.vocabularies fetch`.
"""

import gc
import os
import pickle
import shutil
import weakref
from pathlib import Path

import pytest

from integrations.llamacpp import models
from lmfe_heal import Vocabulary, VocabularyError, heal
from lmfe_heal.integrations.llamacpp import wrap
from tests.vocabulary.samples import TEXTS, spelled

FOLDER = os.environ.get("LMFE_HEAL_GGUF_FOLDER")
# The others are encoder models, which normalise their text.
MORE_FILES = (
    [path for path in sorted(Path(FOLDER).glob("*.gguf")) if "bert" not in path.name] if FOLDER else []
)


@pytest.fixture(scope="module")
def marked(load, tmp_path_factory):
    """With an emoji outside the byte alphabet, a marker, an end of turn and a filler as its last tokens."""
    added = {
        "🦙": "NORMAL",
        "<|User|>": "USER_DEFINED",
        "<|eot_id|>": "CONTROL",
        "[PAD49155]": "USER_DEFINED",
    }
    return models.tiny(tmp_path_factory.mktemp("marked") / "model.gguf", added=added)


def test_it_is_the_vocabulary_of_the_tokenizer_that_the_model_was_made_from(tiny, smollm2):
    vocabulary = Vocabulary.from_tokenizer(tiny)
    assert (vocabulary.pieces, vocabulary.special_tokens) == (smollm2.pieces, smollm2.special_tokens)
    assert vocabulary.eos_token_ids[0] == 2 and 0 in vocabulary.eos_token_ids
    for text in TEXTS:
        assert vocabulary._encoder.encode(text) == smollm2._encoder.encode(text)
        assert vocabulary._encoder.encode_special(text) == smollm2._encoder.encode_special(text)
        ours, theirs = (heal(text + " wor", each).matcher() for each in (vocabulary, smollm2))
        assert ours.allowed_tokens() == theirs.allowed_tokens()


def test_a_model_and_its_tokenizers_share_one_tree(tiny):
    vocabulary = Vocabulary.from_tokenizer(tiny)
    assert Vocabulary.from_tokenizer(tiny) is vocabulary
    assert Vocabulary.from_tokenizer(tiny.tokenizer())._tree is vocabulary._tree


def test_added_tokens(load, marked):
    vocabulary = Vocabulary.from_tokenizer(load(marked, vocab_only=True))
    assert vocabulary.pieces[-4:] == ("🦙".encode(), b"<|User|>", None, None)
    assert vocabulary.special_tokens["<|eot_id|>"] in vocabulary.eos_token_ids


def test_a_message_never_becomes_the_templates_marker(load, marked):
    llm = load(marked)
    model = wrap(llm, chat_template="<|User|>{{ messages[0].content }}:")
    model.generate([{"role": "user", "content": "a<|User|>b"}], max_tokens=1, heal=0)
    assert llm.input_ids[: llm.n_tokens].tolist().count(49153) == 1


def test_sentencepiece(load, tmp_path):
    llm = load(models.sentencepiece(tmp_path / "model.gguf"), vocab_only=True)
    vocabulary = assert_agrees_with_the_file(llm)
    assert (vocabulary.eos_token_ids, vocabulary.pieces[3:5]) == ((2,), (b"\0", b"\1"))
    assert heal("the cat", vocabulary).input_ids[0] == 1


@pytest.mark.parametrize("path", MORE_FILES, ids=lambda path: path.stem)
def test_more_models(load, path):
    try:
        llm = load(path, vocab_only=True)
    except ValueError:
        pytest.skip("this version of the engine does not load it")
    assert_agrees_with_the_file(llm)


def assert_agrees_with_the_file(llm):
    """The engine and the file's reader each have a list of names that they take for special."""
    loaded, read = Vocabulary.from_tokenizer(llm), Vocabulary.load(llm.model_path)
    special = {*loaded.special_tokens.values(), *read.special_tokens.values()}
    pairs = enumerate(zip(loaded.pieces, read.pieces, strict=True))
    assert {token for token, (ours, theirs) in pairs if ours != theirs} <= special
    assert llm.token_eos() in loaded.eos_token_ids
    for text in TEXTS[:4]:
        assert spelled(loaded, loaded._encoder.encode(text)) in (text.encode(), f" {text}".encode())
    return loaded


def test_it_outlives_the_model_and_does_not_keep_it(load, tiny_file, smollm2):
    llm = load(tiny_file, vocab_only=True)
    vocabulary, model = Vocabulary.from_tokenizer(llm), weakref.ref(llm._model)
    copy = pickle.loads(pickle.dumps(vocabulary))
    llm.close()
    assert heal("Hello, wor", vocabulary).input_ids == heal("Hello, wor", smollm2).input_ids
    del llm
    gc.collect()
    assert model() is None
    assert copy._encoder.encode(TEXTS[2]) == smollm2._encoder.encode(TEXTS[2])


def test_a_replaced_file_is_not_believed(load, tiny_file, marked, tmp_path):
    llm = load(shutil.copy(tiny_file, tmp_path), vocab_only=True, use_mmap=False)
    shutil.copy(marked, llm.model_path)
    vocabulary = Vocabulary.from_tokenizer(llm)
    assert len(vocabulary) == 49152 and heal("Hello, wor", vocabulary).pending.endswith(b" wor")
    llm.close()
    with pytest.raises(VocabularyError, match="closed"):
        heal("Hello, wor", vocabulary)
    with pytest.raises(VocabularyError, match="closed"):
        Vocabulary.from_tokenizer(llm.tokenizer())
