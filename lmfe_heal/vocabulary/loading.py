"""From a hub id, a folder or a file to its contents."""

from __future__ import annotations

import os
from pathlib import Path

from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.readers import sentencepiece, tokenizers
from lmfe_heal.vocabulary.settings import FILE_NAMES, Settings


def load(source: str | os.PathLike[str], *, use_cache: bool) -> Contents:
    path = Path(source)
    if not path.exists():
        from huggingface_hub import snapshot_download

        path = Path(snapshot_download(str(source), allow_patterns=["tokenizer.json", *FILE_NAMES]))
    if path.is_dir():
        path /= "tokenizer.json"
    reader = tokenizers if path.suffix == ".json" else sentencepiece
    return reader.read_file(path, Settings.in_folder(path.parent))
