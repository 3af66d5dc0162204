"""`TokenEnforcerTokenizerData`: a `Vocabulary`, with lm-format-enforcer's members."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

from lmfe_heal.errors import VocabularyError
from lmfe_heal.healing.rollback import spell
from lmfe_heal.lazy import cached_property
from lmfe_heal.vocabulary import Vocabulary
from lmfe_heal.vocabulary.settings import checked_id

RegularToken = tuple[int, str, bool]
"""An id, its text, and whether it starts a word."""

Decoder = Callable[[list[int]], str]

_PART_OF_A_CHARACTER = "\ufffd"


class TokenEnforcerTokenizerData:
    """What a `TokenEnforcer` knows of a tokenizer. Make one, and share it between enforcers.

    A token writes the text that `regular_tokens` gives it. One whose text holds U+FFFD is a part of a
    character with unknown bytes, and is never allowed; `build_token_enforcer_tokenizer_data` loses none.
    With `use_bitmask`, the allowed tokens come as a torch tensor of bits that spans `vocab_size`.
    """

    _tokenizer: Any = None
    """For an engine's filter, which must hand it on."""

    def __init__(
        self,
        regular_tokens: Iterable[RegularToken],
        decoder: Decoder,
        eos_token_id: int | list[int],
        use_bitmask: bool,
        vocab_size: int,
    ) -> None:
        pieces: list[bytes | None] = [None] * _checked_size(vocab_size)
        try:
            self.regular_tokens = [token for token in regular_tokens if 0 <= token[0] < vocab_size]
            for token_id, text, _ in self.regular_tokens:
                pieces[token_id] = None if _PART_OF_A_CHARACTER in text else text.encode()
        except (TypeError, ValueError, AttributeError) as error:
            raise VocabularyError(f"regular_tokens must list (id, text, starts_a_word): {error}") from None
        self._adopt(Vocabulary(pieces, eos_token_ids=[]), decoder, eos_token_id, use_bitmask, vocab_size)

    def _adopt(
        self,
        vocabulary: Vocabulary,
        decoder: Decoder,
        eos_token_id: int | list[int],
        use_bitmask: bool,
        vocab_size: int,
    ) -> None:
        self._vocabulary = vocabulary
        self.decoder = decoder
        self.eos_token_id = eos_token_id
        self.use_bitmask = use_bitmask
        self.vocab_size = vocab_size

    @property
    def eos_token_id(self) -> int | list[int]:
        """The end tokens. Enforcers that are made after it is assigned use the new ones."""
        return self._eos_token_id

    @eos_token_id.setter
    def eos_token_id(self, ids: int | list[int]) -> None:
        if self._vocabulary.eos_token_ids != (tuple(ids) if isinstance(ids, list) else (ids,)):
            ends = [] if ids is None else ids
            self._vocabulary = Vocabulary.from_tokenizer(self._vocabulary, eos_token_ids=ends)
        self._eos_token_id = ids

    @cached_property
    def regular_tokens(self) -> list[RegularToken]:
        pieces = enumerate(self._vocabulary.pieces)
        return [
            (token, piece.decode(errors="replace"), piece[:1] == b" ") for token, piece in pieces if piece
        ]

    @cached_property
    def tokenizer_alphabet(self) -> str:
        """The characters that tokens start with."""
        firsts = {piece[:4].decode(errors="replace")[0] for piece in self._vocabulary.pieces if piece}
        return "".join(sorted(firsts - {_PART_OF_A_CHARACTER}))


def data_of(
    tokenizer: Any,
    *,
    eos_token_id: int | list[int] | None,
    use_bitmask: bool = False,
    vocab_size: int | None = None,
    decoder: Decoder | None = None,
) -> TokenEnforcerTokenizerData:
    """The data of an engine's tokenizer, from its own table of bytes."""
    vocabulary = Vocabulary.from_tokenizer(tokenizer, eos_token_ids=eos_token_id)
    size = _checked_size(vocab_size or len(vocabulary))
    if eos_token_id is None:
        eos_token_id = list(vocabulary.eos_token_ids)
    if size < len(vocabulary):
        special = {name: token for name, token in vocabulary.special_tokens.items() if token < size}
        vocabulary = Vocabulary(vocabulary.pieces[:size], eos_token_ids=eos_token_id, special_tokens=special)
    data = object.__new__(TokenEnforcerTokenizerData)
    data._adopt(vocabulary, decoder or partial(_spelled, vocabulary), eos_token_id, use_bitmask, size)
    return data


def _checked_size(vocab_size: int) -> int:
    if not hasattr(vocab_size, "__index__") or vocab_size < 1:
        raise VocabularyError(f"vocab_size must be a positive whole number, not {vocab_size!r:.60}")
    return checked_id(int(vocab_size))


def _spelled(vocabulary: Vocabulary, tokens: list[int]) -> str:
    text = spell([*map(int, tokens)], vocabulary).decode(errors="replace")
    return text.rstrip(_PART_OF_A_CHARACTER)
