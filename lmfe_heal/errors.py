"""Every error and warning that the library raises. Each carries its facts as attributes."""

from typing import Any


class Error(Exception):
    """The base of all our errors."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The default calls the constructor with the message, which is not what subclasses take.
        return Exception.__new__, (type(self), *self.args), self.__dict__


class UsageError(Error, ValueError):
    """An argument makes no sense."""


class SchemaError(Error, ValueError):
    """A schema is malformed, can't be enforced, or has no valid instance."""

    def __init__(self, reason: str, *, pointer: str = "", keyword: str | None = None) -> None:
        super().__init__(f"schema at #{pointer}: {reason}")
        self.reason = reason
        self.pointer = pointer
        self.keyword = keyword


class PatternError(Error, ValueError):
    """A pattern is malformed, is not regular, or matches nothing."""

    def __init__(self, reason: str, *, pattern: str, position: int | None = None) -> None:
        where = "" if position is None else f" at position {position}"
        super().__init__(f"pattern {pattern[:200]!r}{where}: {reason}")
        self.reason = reason
        self.pattern = pattern
        self.position = position


class GrammarError(Error, ValueError):
    """A grammar is malformed, can't be enforced, or derives no text. Lines and columns count from 1."""

    def __init__(self, reason: str, line: int, column: int) -> None:
        super().__init__(f"grammar at line {line}, column {column}: {reason}")
        self.reason = reason
        self.line = line
        self.column = column


class LimitError(Error):
    """An input needs more than a stated limit allows."""

    def __init__(self, what: str, *, limit: str, value: float) -> None:
        super().__init__(f"{what} (limit {limit} = {value})")
        self.limit = limit
        self.value = value


class PrefillError(Error, ValueError):
    """The parser rejects the part of the output that the prompt already holds."""

    def __init__(self, prefill: str, *, offset: int, expected: str) -> None:
        before, found = prefill[max(0, offset - 30) : offset], prefill[offset : offset + 1]
        super().__init__(
            f"the prompt's unfinished output is rejected at offset {offset}, after {before!r}: "
            f"found {found!r}, expected {expected}"
        )
        self.prefill = prefill
        self.offset = offset
        self.expected = expected


class TokenError(Error, ValueError):
    """A matcher was given a token that it does not allow."""

    def __init__(self, token_id: int, *, piece: bytes | None, expected: str) -> None:
        shown = "no text" if piece is None else repr(piece)
        super().__init__(f"token {token_id} ({shown}) is not allowed here; expected {expected}")
        self.token_id = token_id
        self.piece = piece
        self.expected = expected


class DeadEndError(Error):
    """The vocabulary has no token for what must come next."""

    def __init__(self, *, expected: str) -> None:
        super().__init__(f"the vocabulary has no token that can write {expected}")
        self.expected = expected


class BudgetError(Error, ValueError):
    """No output was found that fits in the token budget."""

    def __init__(self, *, max_tokens: int, needed: int) -> None:
        super().__init__(f"max_tokens={max_tokens} is too few to finish the output; {needed} are needed")
        self.max_tokens = max_tokens
        self.needed = needed


class VocabularyError(Error, ValueError):
    """A tokenizer can't be read, or lacks something that the call needs."""


class GenerationError(Error):
    """The engine, or a setting given to it, keeps the constraint from holding."""

    def __init__(self, reason: str, *, setting: str | None = None) -> None:
        super().__init__(reason)
        self.setting = setting


class CutOffError(Error):
    """A value was asked of an output that the token limit cut short."""

    def __init__(self, text: str, *, limit: str, value: int) -> None:
        advice = "raise max_tokens" if limit == "max_tokens" else "shorten the prompt or enlarge the context"
        super().__init__(
            f"the output was cut off (limit {limit} = {value}), so it has no value; {advice}, "
            'or pass on_limit="close" to finish it within the limit'
        )
        self.text = text
        self.limit = limit
        self.value = value


class SchemaWarning(UserWarning):
    """A schema is legal, but a part of it constrains nothing and was almost surely meant to."""

    def __init__(self, reason: str, pointer: str = "", keyword: str | None = None) -> None:
        super().__init__(reason, pointer, keyword)
        self.reason = reason
        self.pointer = pointer
        self.keyword = keyword

    def __str__(self) -> str:
        return f"schema at #{self.pointer}: {self.reason}"
