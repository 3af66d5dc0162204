"""Signs of a damaged tokenizer, turned into our error."""

from collections.abc import Collection
from contextlib import ContextDecorator
from dataclasses import dataclass

from lmfe_heal.errors import Error, VocabularyError
from lmfe_heal.vocabulary.settings import checked_id

_MAX_GAPS = 2**20


@dataclass(frozen=True)
class reported_as(ContextDecorator):
    """A class, as a generator would cost more than encoding a short text does."""

    what: str

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        # Those written in Rust raise plain exceptions, and panic at some faults.
        is_fault = isinstance(error, Exception) or type(error).__name__ == "PanicException"
        if is_fault and not isinstance(error, Error | MemoryError):
            raise VocabularyError(f"{self.what}: {str(error)[:200]}") from error


def table_size(ids: Collection[int]) -> int:
    """How many slots these ids need. One stray digit would make that millions."""
    checked_id(min(ids, default=0))
    size = checked_id(max(ids, default=0)) + 1
    if size > len(ids) + _MAX_GAPS:
        raise VocabularyError(
            f"the tokenizer is damaged: it has {len(ids)} tokens, but one with id {size - 1}"
        )
    return size
