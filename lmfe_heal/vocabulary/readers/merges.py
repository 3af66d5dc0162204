"""A vocab.json beside a merges.txt, as byte-level BPE was saved before tokenizer.json."""

import re
from collections.abc import Mapping
from pathlib import Path

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.readers import spelling, split_patterns, tokenizers
from lmfe_heal.vocabulary.readers.faults import reported_as
from lmfe_heal.vocabulary.settings import Settings, json_object

TABLE_NAME = "vocab.json"
MERGES_NAME = "merges.txt"


def read_bytes(data: bytes, path: Path, beside: Mapping[str, bytes]) -> Contents:
    """`beside` holds the merges and the files of settings."""
    from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

    table = json_object(data, path)
    if any(name.endswith("</w>") for name in table):
        raise spelling.not_spelled("it marks where words end")
    if "Ġ" not in table:
        raise VocabularyError(
            f"{path} is not byte-level BPE; give its tokenizer to Vocabulary.from_tokenizer"
        )
    settings_files = {name: content for name, content in beside.items() if name != MERGES_NAME}
    settings = Settings.from_files(path.parent, settings_files)

    with reported_as(f"{path} and its {MERGES_NAME} are not a valid tokenizer"):
        lines = beside[MERGES_NAME].decode("utf-8-sig").splitlines()
        pairs = (line.split() for line in lines if line.strip() and not line.startswith("#version"))
        merges = [(left, right) for left, right in pairs]
        tokenizer = Tokenizer(models.BPE(table, merges))
    unmerged = [name for name in table.keys() - set(map("".join, merges)) if len(name) > 1]
    if len(unmerged) > len(table) // 100 + 100:
        raise VocabularyError(
            f"the {MERGES_NAME} beside {path} is unfinished: {len(unmerged)} tokens lack one"
        )
    tokenizer.add_special_tokens(sorted(name for name in unmerged if re.fullmatch("<.+>", name)))

    # The files do not say how text is split. Of the models that still ship them, Qwen departs from GPT-2.
    is_qwen = b'"Qwen2Tokenizer' in beside.get("tokenizer_config.json", b"")
    if is_qwen:
        tokenizer.normalizer = normalizers.NFC()
    split = pre_tokenizers.Split(Regex(split_patterns.QWEN2 if is_qwen else split_patterns.GPT2), "isolated")
    to_bytes = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, to_bytes])
    return tokenizers.read_with_added_tokens(tokenizer, settings)
