"""A dropped tokenizer frees its vocabulary and all that hangs on it, though its parsers live on."""

import gc
import weakref

import pytest
from sentencepiece import SentencePieceProcessor
from tiktoken import Encoding

from lmfe_heal import Vocabulary
from lmfe_heal.healing.cover.tree import _Coverer
from lmfe_heal.masking.store import Store
from lmfe_heal.vocabulary.readers import split_patterns
from tests.faults import workload
from tests.faults.workload import PARSERS, WAYS
from tests.support import sources


def tiktoken_encoding():
    ranks = {piece: rank for rank, piece in enumerate([*(bytes([byte]) for byte in range(256)), b"Ad"])}
    return Encoding("toy", pat_str=split_patterns.GPT2, mergeable_ranks=ranks, special_tokens={"</s>": 257})


def fast():
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_object=workload.new_tokenizer(), eos_token="</s>")


def python_backed():
    from transformers import ByT5Tokenizer

    return ByT5Tokenizer()


def mistral_common():
    from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

    return MistralTokenizer.v1()


def mapped():
    Vocabulary.load(sources.mistral_file())
    return Vocabulary.load(sources.mistral_file())


TOKENIZERS = {
    "tokenizers": workload.new_tokenizer,
    "sentencepiece": lambda: SentencePieceProcessor(model_file=str(sources.mistral_file())),
    "tiktoken": tiktoken_encoding,
    "transformers": fast,
    "python": python_backed,
    "mistral-common": mistral_common,
    "mapped": mapped,
}


def watch(vocabulary):
    """Weak references to the vocabulary and to what is kept for it."""
    tree = vocabulary._tree
    kept = [
        found
        for found in gc.get_objects()
        if (type(found) is Store and found.text is tree.text)
        or (type(found) is _Coverer and found._tree is tree)
    ]
    assert kept
    return [weakref.ref(part) for part in (vocabulary, vocabulary._table, vocabulary._encoder, tree, *kept)]


def alive(references):
    for _ in range(4):  # Each weak table lets go of its value only in the collection after its key's.
        gc.collect()
        if not any(reference() is not None for reference in references):
            break
    return [reference() for reference in references if reference() is not None]


@pytest.mark.parametrize("name", TOKENIZERS)
def test_after_masks_and_healing(name):
    parsers = {kind: PARSERS[kind]() for kind in ("model", "regex", "thinking", "tools")}
    tokenizer = TOKENIZERS[name]()
    vocabulary = Vocabulary.from_tokenizer(tokenizer)
    for (kind, parser), way in zip(parsers.items(), [*WAYS[::-1], "healed"], strict=True):
        assert workload.masks(kind, way, parser, vocabulary)
    references = watch(vocabulary)
    del tokenizer, vocabulary
    assert alive(references) == []


def test_after_wrap_though_the_model_and_the_result_live_on():
    from transformers import GPT2Config, GPT2LMHeadModel

    from lmfe_heal.integrations.transformers import wrap

    tokenizer, parser = fast(), PARSERS["model"]()
    config = GPT2Config(
        vocab_size=len(tokenizer), n_embd=8, n_layer=1, n_head=1, bos_token_id=0, eos_token_id=0
    )
    model = GPT2LMHeadModel(config).eval()
    result = wrap(model, tokenizer).generate('{"name": "Ad', parser, max_tokens=40, on_limit="close")
    references = watch(Vocabulary.from_tokenizer(tokenizer))
    del tokenizer
    assert alive(references) == []
    assert result.value.name.startswith("Ad")
