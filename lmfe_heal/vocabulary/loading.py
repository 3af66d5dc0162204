"""From a hub id, a folder or a file to its contents, through the disk cache."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary import cache_entry, cache_folder, hub, sources
from lmfe_heal.vocabulary.cache_entry import Summary
from lmfe_heal.vocabulary.cache_folder import CacheFolder
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.encoder import DeferredEncoder, Encoder
from lmfe_heal.vocabulary.readers import gguf
from lmfe_heal.vocabulary.sources import Source


def load(name: str | os.PathLike[str], *, use_cache: bool) -> Contents:
    cache = CacheFolder.from_environment() if use_cache and cache_folder.is_enabled() else None
    try:
        source = locate(name, cache)
        if cache is None:
            return source.read()
        path = entry_path(source, cache)
        return cached(source, path) or _read_and_keep(name, source, cache, path)
    except OSError as error:
        raise VocabularyError(f"the tokenizer {os.fspath(name)!r} can't be read: {error}") from error


def locate(name: str | os.PathLike[str], cache: CacheFolder | None) -> Source:
    return Source.at(sources.local_path(name) or hub.folder_of(str(name), cache))


def entry_path(source: Source, cache: CacheFolder) -> Path:
    beside = {name: _digest(data) for name, data in source.settings_files.items()}
    # The size tells apart the quantisations of a GGUF model, which start alike.
    key = cache_entry.FORMAT, source.path.stat().st_size, _digest(source.data), beside
    return cache.path_for(repr(key).encode(), ".vocabulary")


def cached(source: Source, path: Path) -> Contents | None:
    entry = cache_entry.read(path)
    if entry is None:
        return None
    summary, table = entry
    read: Callable[[], Contents] = source.read
    if summary.head is not None:
        size, digest = summary.head
        metadata = sources.start_of(source.path, size)
        if _digest(metadata) != digest:
            return None
        read = partial(gguf.read_metadata, metadata)
    encoder = DeferredEncoder(partial(_encoder_from, read)) if summary.has_encoder else None
    return Contents(
        table, summary.special_tokens, tuple(summary.eos_token_ids), encoder, summary.lists_every_id
    )


def _read_and_keep(name: str | os.PathLike[str], source: Source, cache: CacheFolder, path: Path) -> Contents:
    before = _stamp(source.path)
    contents = source.read()
    size = contents.bytes_read
    summary = Summary(
        source=str(source.path if sources.local_path(name) else name),
        head=None if size is None else (size, _digest(sources.start_of(source.path, size))),
        special_tokens=dict(contents.special_tokens),
        eos_token_ids=contents.eos_token_ids,
        lists_every_id=contents.lists_every_id,
        has_encoder=contents.encoder is not None,
    )
    if _stamp(source.path) == before:  # Or else the head's digest may be of another file than we parsed.
        cache.write(path, cache_entry.serialise(path, summary, contents.table.tree))
    return contents


def _encoder_from(read: Callable[[], Contents]) -> Encoder:
    encoder = read().encoder
    if encoder is None:
        raise VocabularyError("the cache is from another version of lmfe-heal; run `lmfe-heal cache clear`")
    return encoder


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_ino, status.st_size, status.st_ctime_ns


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
