"""From a hub id, a folder or a file to its contents, through the disk cache."""

from __future__ import annotations

import hashlib
import os
from functools import partial
from pathlib import Path

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary import cache_entry, cache_folder, hub, sources
from lmfe_heal.vocabulary.cache_entry import Summary
from lmfe_heal.vocabulary.cache_folder import CacheFolder
from lmfe_heal.vocabulary.contents import Contents
from lmfe_heal.vocabulary.encoder import DeferredEncoder, Encoder
from lmfe_heal.vocabulary.pieces import PieceTable
from lmfe_heal.vocabulary.sources import Source

_CHUNK_SIZE = 2**16


def load(name: str | os.PathLike[str], *, use_cache: bool) -> Contents:
    cache = CacheFolder.from_environment() if use_cache and cache_folder.is_enabled() else None
    try:
        source = locate(name, cache)
        if cache is None:
            return source.read()
        stamp = _stamp(source)
        path = entry_path(source, cache)
        contents = cached(source, path)
        if contents is None:
            contents = source.read()
            summary = _summary(name, source, contents)
            if _stamp(source) == stamp:  # Or else the key may be of other content than we read.
                cache.write(path, cache_entry.serialise(path, summary, contents.table.tree))
        return contents
    except OSError as error:
        raise VocabularyError(f"the tokenizer {os.fspath(name)!r} can't be read: {error}") from error


def locate(name: str | os.PathLike[str], cache: CacheFolder | None) -> Source:
    return Source.at(sources.local_path(name) or hub.folder_of(str(name), cache))


def entry_path(source: Source, cache: CacheFolder) -> Path:
    """Named by content. Of a GGUF file only the start counts: we do not yet know where its weights begin."""
    own = _digest(source.path, _CHUNK_SIZE if source.format == "gguf" else None)
    beside = [(path.name, _digest(path)) for path in source.settings_files()]
    key = repr((cache_entry.FORMAT, source.path.stat().st_size, own, beside))
    return cache.path_for(key.encode(), ".vocabulary")


def cached(source: Source, path: Path) -> Contents | None:
    entry = cache_entry.read(path)
    if entry is None:
        return None
    summary, table = entry
    if summary.head is not None and _digest(source.path, summary.head[0]) != summary.head[1]:
        return None
    encoder = DeferredEncoder(partial(_read_encoder, source, table)) if summary.has_encoder else None
    return Contents(
        table, summary.special_tokens, tuple(summary.eos_token_ids), encoder, summary.lists_every_id
    )


def _summary(name: str | os.PathLike[str], source: Source, contents: Contents) -> Summary:
    size = contents.bytes_read
    return Summary(
        source=str(source.path if sources.local_path(name) else name),
        head=None if size is None else (size, _digest(source.path, size)),
        special_tokens=dict(contents.special_tokens),
        eos_token_ids=contents.eos_token_ids,
        lists_every_id=contents.lists_every_id,
        has_encoder=contents.encoder is not None,
    )


def _read_encoder(source: Source, table: PieceTable) -> Encoder:
    problem = f"encoding text needs {source.path}, which has changed or gone since the vocabulary was loaded"
    try:
        contents = source.read()
    except (OSError, VocabularyError) as error:
        raise VocabularyError(f"{problem}: {error}") from error
    if contents.encoder is None or (contents.table.text, contents.table.offsets) != (
        table.text,
        table.offsets,
    ):
        raise VocabularyError(problem)
    return contents.encoder


def _stamp(source: Source) -> list[tuple[int, ...]]:
    statuses = [path.stat() for path in (source.path, *source.settings_files())]
    return [(status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for status in statuses]


def _digest(path: Path, limit: int | None = None) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        left = path.stat().st_size if limit is None else limit
        while chunk := file.read(min(left, _CHUNK_SIZE)):
            digest.update(chunk)
            left -= len(chunk)
    return digest.hexdigest()
