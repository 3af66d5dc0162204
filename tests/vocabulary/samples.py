"""Texts, small tokenizers, and real vocabularies written out in other formats."""

import base64
import io
import json

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers

TEXTS = (
    "Ada was born in 1815, and didn't see 1900.",
    '{"a": [1, 2.50],\n\t"b":  null}\r\n',
    "naïve Привет 你好，世界 🦙👩‍👩‍👧 \ufffd",
    "    if x:\n        y  ",
    "<s> </s> <unk> <|endoftext|> <|im_end|> [INST] <0x41>",
)


def spelled(vocabulary, ids):
    return b"".join(vocabulary.pieces[token] for token in ids)


def assert_spells(vocabulary, *, lead=b""):
    for text in TEXTS:
        assert spelled(vocabulary, vocabulary._encoder.encode(text)) == lead + text.encode()


def byte_level(special=("</s>",)):
    """The 256 bytes, `ab` (256), ` ab` (257), and then the special tokens."""
    names = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "ab", "Ġab"]
    tokenizer = Tokenizer(models.BPE({name: n for n, name in enumerate(names)}, [("a", "b"), ("Ġ", "ab")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(list(special))
    return tokenizer


def byte_fallback():
    """As Llama 2's tokenizer.json: three special tokens, 256 bytes, then `▁` (259), `a` and `▁a`."""
    names = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256)), "▁", "a", "▁a"]
    table = {name: n for n, name in enumerate(names)}
    tokenizer = Tokenizer(models.BPE(table, [("▁", "a")], unk_token="<unk>", byte_fallback=True))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


def model_folder(folder, tokenizer, **settings):
    tokenizer.save(str(folder / "tokenizer.json"))
    for name, content in settings.items():
        (folder / f"{name}.json").write_text(json.dumps(content))
    return folder


def rank_lines(pieces):
    return "".join(f"{base64.b64encode(piece).decode()} {rank}\n" for rank, piece in enumerate(pieces))


def write_gguf(path, *, weights=None, **fields):
    from gguf import GGUFValueType, GGUFWriter

    writer = GGUFWriter(path, "llama")
    for name, value in fields.items():
        writer.add_key_value(f"tokenizer.ggml.{name}", value, GGUFValueType.get_type(value))
    if weights is not None:
        writer.add_tensor("token_embd.weight", weights)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def tekken():
    """The content of a Tekken file: 20 special tokens, 256 bytes and `ab`."""
    pieces = [*(bytes([byte]) for byte in range(256)), b"ab"]
    config = {"pattern": r"\w+|\W", "default_vocab_size": 277, "default_num_special_tokens": 20}
    return {
        "config": config | {"num_vocab_tokens": 257, "version": "v3"},
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(piece).decode(), "token_str": None}
            for rank, piece in enumerate(pieces)
        ],
    }


def sentencepiece_model():
    from sentencepiece import SentencePieceTrainer

    model = io.BytesIO()
    options = {"model_type": "bpe", "vocab_size": 30, "normalization_rule_name": "identity", "minloglevel": 2}
    SentencePieceTrainer.train(
        sentence_iterator=iter(["ab abc cab is a bad cad"]), model_writer=model, **options
    )
    return model.getvalue()
