"""Fetches a model's tokenizer files from the Hugging Face Hub: data only, never code or weights."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from pathlib import Path

from lmfe_heal.errors import VocabularyError
from lmfe_heal.vocabulary import settings
from lmfe_heal.vocabulary.cache_folder import CacheFolder
from lmfe_heal.vocabulary.readers import merges
from lmfe_heal.vocabulary.sources import TOKENIZER_NAMES

TRUSTED_SECONDS = 3600
"""For this long we do not ask the hub again, which with its client's import costs more than all the rest."""

_CLIENT_VARIABLES = ("HF_ENDPOINT", "HF_HOME", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "XDG_CACHE_HOME")


def folder_of(hub_id: str, cache: CacheFolder | None) -> Path:
    if cache is None:
        return _download(hub_id)
    note = cache.path_for(repr([hub_id, *map(os.environ.get, _CLIENT_VARIABLES)]).encode(), ".hub")
    folder = _recent(note, hub_id)
    if folder is None:
        folder = _download(hub_id)
        cache.write(note, [os.fsencode("\n".join([str(folder), *sorted(os.listdir(folder))]))])
    return folder


def _recent(note: Path, hub_id: str) -> Path | None:
    """The snapshot in the note, unless it has lost a file, or some program has fetched a newer one since."""
    with suppress(OSError, ValueError, IndexError):
        if note.is_file() and 0 <= time.time() - note.stat().st_mtime < TRUSTED_SECONDS:
            place, *names = os.fsdecode(note.read_bytes()).split("\n")
            folder = Path(place)
            repository = folder.parents[1]
            is_newest = (repository / "refs" / "main").read_text() == folder.name
            is_whole = names and all((folder / name).exists() for name in names)
            if is_newest and is_whole and repository.name == f"models--{hub_id.replace('/', '--')}":
                return folder
    return None


def _download(hub_id: str) -> Path:
    from huggingface_hub import snapshot_download

    for names in (TOKENIZER_NAMES[:1], TOKENIZER_NAMES[1:], (merges.TABLE_NAME, merges.MERGES_NAME)):
        try:
            folder = Path(snapshot_download(hub_id, allow_patterns=[*names, *settings.FILE_NAMES]))
        except Exception as error:  # Which errors it raises depends on its HTTP library.
            reason = str(error).strip().partition("\n")[0]
            raise VocabularyError(
                f"{hub_id!r} is no file or folder here, and the hub did not give it: {reason}"
            ) from error
        if any((folder / name).is_file() for name in names):
            return folder
    raise VocabularyError(
        f"the hub model {hub_id!r} has no tokenizer.json, SentencePiece, tiktoken or Tekken file; "
        "for a GGUF model, download it and give its path"
    )
