"""Tokenizers of the `tokenizers` library, which is what a tokenizer.json holds."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.readers import spelling
from lmfe_heal.vocabulary.readers.faults import reported_as, table_size
from lmfe_heal.vocabulary.readers.spelling import Spelling
from lmfe_heal.vocabulary.readers.tokenizers_encoder import TokenizersEncoder, unknown_id
from lmfe_heal.vocabulary.settings import Settings

_JOINING_DECODERS = {"ByteLevel", "Metaspace", "Replace", "ByteFallback", "Fuse", "Strip"}
_SPACE_DROPPERS = {"Whitespace", "WhitespaceSplit", "BertPreTokenizer"}
_SAMPLE_SIZE = 500


def read_bytes(data: bytes, path: Path, settings: Settings) -> Contents:
    from tokenizers import Tokenizer

    with reported_as(f"{path} is not a valid tokenizer.json"):
        tokenizer = Tokenizer.from_str(data.decode("utf-8-sig"))
    return read_with_added_tokens(tokenizer, settings)


def read_with_added_tokens(tokenizer: Any, settings: Settings) -> Contents:
    """For a tokenizer of our own, which is given the tokens that only the settings list."""
    missing = [name for name in settings.added if tokenizer.token_to_id(name) is None]
    for name in sorted(missing, key=settings.added.__getitem__):
        if settings.added[name] == tokenizer.get_vocab_size():
            tokenizer.add_tokens([name])
    return read(tokenizer, settings)


def read(tokenizer: Any, settings: Settings, decoded: Sequence[str] | None = None) -> Contents:
    """`decoded` is each token's text, if the caller has that already: asking for each name takes longer."""
    added = tokenizer.get_added_tokens_decoder()
    special = _special_tokens(tokenizer, added, settings)
    spell, marks = _spelling(tokenizer)
    pieces = _repaired(tokenizer, decoded, spell) if decoded else None
    if pieces is None:
        pieces = spell(_names(tokenizer, special.values()))

    # An added token is matched in the raw text, so its name is not in the model's alphabet.
    literal = {t: entry.content for t, entry in added.items() if tokenizer.model.id_to_token(t) is None}
    pieces += [None] * (max(literal, default=-1) + 1 - len(pieces))
    for token, piece in zip(literal, spelling.text_pieces(list(literal.values()), marks), strict=True):
        pieces[token] = piece
    encoder = TokenizersEncoder(tokenizer, special, settings.start_ids(special))
    return Contents.of(pieces, special, settings.end_ids(special, len(pieces)), encoder)


def _special_tokens(tokenizer: Any, added: Mapping[int, Any], settings: Settings) -> dict[str, int]:
    special = {entry.content: token for token, entry in added.items() if entry.special}
    if (unknown := unknown_id(tokenizer.model)) is not None:
        special[tokenizer.id_to_token(unknown)] = unknown
    # Where the settings give a special token another id than the table does, the table is right.
    for name, token in settings.special_tokens(tokenizer.token_to_id).items():
        if (own := tokenizer.token_to_id(name)) is not None:
            special[name] = own
        elif tokenizer.id_to_token(token) is None:
            special[name] = token
    return special


def _names(tokenizer: Any, special_ids: Iterable[int]) -> list[str]:
    """The model's own table by id, with "" for a gap or a special token."""
    size = tokenizer.get_vocab_size(with_added_tokens=False)
    names: list[str] = list(map(tokenizer.model.id_to_token, range(size)))
    if not all(names):
        table = tokenizer.get_vocab(with_added_tokens=False)
        names = [""] * table_size(table.values())
        for name, token in table.items():
            names[token] = name
    for token in special_ids:
        if token < len(names):
            names[token] = ""
    return names


def _repaired(tokenizer: Any, decoded: Sequence[str], spell: Spelling) -> list[bytes | None] | None:
    """The decoded texts, with the table's bytes where decoding lost some. None if a sample differs."""
    size = tokenizer.get_vocab_size(with_added_tokens=False)
    texts = decoded[:size]
    lossy = [token for token, text in enumerate(texts) if not text or "\ufffd" in text]
    sample = range(0, size, size // _SAMPLE_SIZE + 1)
    names = list(map(tokenizer.model.id_to_token, (*lossy, *sample)))
    if len(texts) < size or not all(names):
        return None
    true_pieces = spell(names)
    pieces: list[bytes | None] = list(map(str.encode, texts))
    for token, piece in zip(lossy, true_pieces, strict=False):
        pieces[token] = piece
    return pieces if [pieces[token] for token in sample] == true_pieces[len(lossy) :] else None


def _spelling(tokenizer: Any) -> tuple[Spelling, dict[str, str]]:
    """How the table's names stand for bytes, and the marks that added tokens may hold too."""
    model = tokenizer.model
    decoders = {step["type"] for step in _steps(tokenizer.decoder)}
    splitters = {step["type"] for step in _steps(tokenizer.pre_tokenizer)}
    if getattr(model, "continuing_subword_prefix", None) or getattr(model, "end_of_word_suffix", None):
        raise spelling.not_spelled(f"its {type(model).__name__} model marks where words go on or end")
    if others := decoders - _JOINING_DECODERS:
        raise spelling.not_spelled(f"its {min(others)} decoder does more than join them")
    if "ByteLevel" in decoders | splitters:
        return spelling.byte_level_pieces, {}
    marks = _marks(tokenizer)
    if not marks and splitters & _SPACE_DROPPERS:
        raise spelling.not_spelled("it drops the spaces between words")
    falls_back = "ByteFallback" in decoders or getattr(model, "byte_fallback", False)
    return partial(spelling.byte_fallback_pieces if falls_back else spelling.text_pieces, marks=marks), marks


def _marks(tokenizer: Any) -> dict[str, str]:
    """What stands for what in the table's names. Without a decoder, we undo the normaliser."""
    marks = {}
    for step in (*_steps(tokenizer.pre_tokenizer), *_steps(tokenizer.decoder)):
        if step["type"] == "Metaspace":
            marks[step["replacement"]] = " "
        elif step["type"] == "Replace":
            if "String" not in step["pattern"]:
                raise spelling.not_spelled("its decoder rewrites them with a regex")
            marks[step["pattern"]["String"]] = step["content"]
    if tokenizer.decoder is None:
        for step in _steps(tokenizer.normalizer):
            if step["type"] == "Replace" and step["pattern"] == {"String": " "} and step["content"]:
                marks[step["content"]] = " "
    return marks


def _steps(component: Any) -> list[dict[str, Any]]:
    """The settings of a normaliser, pre-tokeniser or decoder, with sequences laid flat."""

    def flat(step: dict[str, Any]) -> Iterator[dict[str, Any]]:
        if step["type"] != "Sequence":
            yield step
        for key in ("normalizers", "pretokenizers", "decoders"):
            for inner in step.get(key, ()):
                yield from flat(inner)

    if component is None:
        return []
    try:
        state = component.__getstate__()
    except Exception as error:  # The library raises nothing narrower.
        raise VocabularyError(
            "the tokenizer has a custom step, so its table can't be read; pass use_piece_id_mapping=False"
        ) from error
    return list(flat(json.loads(state)))
