"""Signs of a damaged tokenizer, turned into our error."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from lmfe_heal.errors import Error, VocabularyError
from lmfe_heal.vocabulary.settings import checked_id

_MAX_GAPS = 2**20


@contextmanager
def reported_as(what: str) -> Iterator[None]:
    try:
        yield
    except (Error, MemoryError):
        raise
    except BaseException as error:
        # Those written in Rust raise plain exceptions, and panic at some faults.
        if not isinstance(error, Exception) and type(error).__name__ != "PanicException":
            raise
        raise VocabularyError(f"{what}: {str(error)[:200]}") from error


def table_size(ids: Collection[int]) -> int:
    """How many slots these ids need. One stray digit would make that millions."""
    checked_id(min(ids, default=0))
    size = checked_id(max(ids, default=0)) + 1
    if size > len(ids) + _MAX_GAPS:
        raise VocabularyError(
            f"the tokenizer is damaged: it has {len(ids)} tokens, but one with id {size - 1}"
        )
    return size
