"""Finds the tokenizer file that a hub id, a folder or a path stands for, and tells its format."""

from __future__ import annotations

import codecs
import os
import re
from dataclasses import dataclass
from pathlib import Path

from lmfe_heal.errors import LimitError, VocabularyError
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.readers import gguf, merges, sentencepiece, tekken, tiktoken, tokenizers
from lmfe_heal.vocabulary.settings import FILE_NAMES, Settings

TOKENIZER_NAMES = (
    "tokenizer.json",
    "tekken.json",
    "tokenizer.model",
    "spiece.model",
    "sentencepiece.model",
    "sentencepiece.bpe.model",
    "tiktoken.model",
    "qwen.tiktoken",
)
"""What a model calls its tokenizer file, best first."""

MAX_FILE_BYTES = 256 * 2**20
"""Eight times today's largest tokenizer file. A GGUF file may have any size."""

_GGUF_START_BYTES = 2**16
_OTHER_NAMES = ("tokenizer.model.v*", "*.tiktoken", "*.gguf")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_FILE_ENDING = re.compile(r"\.(json|gguf|tiktoken|model(\.v\w+)?)$")
_RANK_LINE = re.compile(rb"[A-Za-z0-9+/]+=*[ \t]+\d+\s")
_GGUF_SHARD = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$")

_READERS = {
    "tokenizers": tokenizers.read_bytes,
    "sentencepiece": sentencepiece.read_bytes,
    "tiktoken": tiktoken.read_bytes,
    "tekken": tekken.read_bytes,
}


@dataclass(frozen=True)
class Source:
    """A tokenizer file as it was at one moment, which can be parsed after the file has changed or gone."""

    path: Path
    format: str
    data: bytes
    """The whole file, or only the start of a GGUF file."""
    settings_files: dict[str, bytes]

    @classmethod
    def at(cls, path: Path) -> Source:
        # The JSON files beside a file with a name of its own need not be about it.
        has_settings = path.is_dir() or path.name in (*TOKENIZER_NAMES, merges.TABLE_NAME)
        path = (_file_in(path) if path.is_dir() else path).absolute()
        found = _format(path)
        if found == "gguf":
            return cls(path, found, start_of(path, _GGUF_START_BYTES), {})
        beside = [path.parent / name for name in FILE_NAMES if has_settings]
        if _has_merges(path):
            found = "merges"
            beside.append(path.with_name(merges.MERGES_NAME))
        return cls(path, found, _whole(path), {file.name: _whole(file) for file in beside if file.is_file()})

    def read(self) -> Contents:
        if self.format == "gguf":
            return gguf.read_file(self.path)
        if self.format == "merges":
            return merges.read_bytes(self.data, self.path, self.settings_files)
        settings = Settings.from_files(self.path.parent, self.settings_files)
        return _READERS[self.format](self.data, self.path, settings)


def start_of(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        return file.read(size)


def _whole(path: Path) -> bytes:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise LimitError(f"{path} is too large for a tokenizer", limit="max_file_bytes", value=MAX_FILE_BYTES)
    return path.read_bytes()


def local_path(source: str | os.PathLike[str]) -> Path | None:
    """None for a hub id. A mistyped path is an error here, and is never sent to the hub."""
    if not isinstance(source, str | os.PathLike) or not os.fspath(source):
        raise VocabularyError(
            f"load takes a hub id, a folder or a file, not {source!r:.80}; see also Vocabulary.from_tokenizer"
        )
    path = os.path.expanduser(source)
    if os.path.exists(path):
        return Path(path)
    if isinstance(source, str) and _HUB_ID.fullmatch(source) and not _FILE_ENDING.search(source):
        return None
    raise VocabularyError(f"there is no file or folder {path!r}")


def _file_in(folder: Path) -> Path:
    for name in TOKENIZER_NAMES:
        if (folder / name).is_file():
            return folder / name
    for pattern in _OTHER_NAMES:
        found = sorted(path for path in folder.glob(pattern) if not _GGUF_SHARD.search(path.name))
        if len(found) > 1:
            raise VocabularyError(f"{folder} has several tokenizers; name one, such as {found[0]}")
        if found:
            return found[0]
    if _has_merges(folder / merges.TABLE_NAME):
        return folder / merges.TABLE_NAME
    raise VocabularyError(f"{folder} has no tokenizer.json, SentencePiece, tiktoken, Tekken or GGUF file")


def _has_merges(path: Path) -> bool:
    return path.name == merges.TABLE_NAME and path.is_file() and path.with_name(merges.MERGES_NAME).is_file()


def _format(path: Path) -> str:
    """By content, because both SentencePiece and tiktoken files are called tokenizer.model."""
    if not path.is_file():
        raise VocabularyError(f"{path} is not a regular file")
    head = start_of(path, 4096)
    text = head.removeprefix(codecs.BOM_UTF8).lstrip()
    if head.startswith(b"GGUF"):
        return "gguf"
    if text.startswith(b"{"):
        return "tekken" if b'"default_vocab_size"' in text or b'"token_bytes"' in text else "tokenizers"
    if _RANK_LINE.match(text):
        return "tiktoken"
    if head[:1] == head[2:3] == b"\n":  # Protobuf's tags for the first piece and for its name.
        return "sentencepiece"
    if text.startswith(b"version https://git-lfs"):
        raise VocabularyError(f"{path} is a Git LFS pointer, not the file itself; run `git lfs pull`")
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise VocabularyError(f"{path} is saved as UTF-16; save it as UTF-8")
    what = "not a tokenizer.json, SentencePiece, tiktoken, Tekken or GGUF file" if head else "empty"
    raise VocabularyError(f"{path} is {what}")
