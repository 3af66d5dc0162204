"""`TokenEnforcer`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import NDArray

from lmfe_heal.drop_in.sequences import Sequences
from lmfe_heal.drop_in.token_list import TokenList
from lmfe_heal.drop_in.tokenizer_data import RegularToken, TokenEnforcerTokenizerData
from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.characters.adapter import CustomRecognizer
from lmfe_heal.parsers.characters.config import CharacterLevelParserConfig, TokenizerAlphabet, is_restriction
from lmfe_heal.parsers.characters.consts import COMPLETE_ALPHABET
from lmfe_heal.parsers.characters.protocol import CharacterLevelParser
from lmfe_heal.parsers.public.base import recognizer_of


class TokenEnforcer:
    """The allowed tokens of any number of sequences, which it tells apart by their tokens."""

    def __init__(self, tokenizer_data: TokenEnforcerTokenizerData, parser: CharacterLevelParser) -> None:
        if not isinstance(tokenizer_data, TokenEnforcerTokenizerData):
            raise UsageError(
                "expected the result of build_token_enforcer_tokenizer_data(tokenizer), "
                f"not {type(tokenizer_data).__name__}"
            )
        self._data = tokenizer_data
        self._vocabulary = tokenizer_data._vocabulary
        self._eos_token_id = tokenizer_data.eos_token_id
        self._parser = parser
        self.decoder = tokenizer_data.decoder
        self.use_bitmask = tokenizer_data.use_bitmask
        self.vocab_size = tokenizer_data.vocab_size
        running = recognizer_of(parser)
        if isinstance(running, CustomRecognizer):
            _set_alphabet(parser, tokenizer_data)
        # Ours are asked anew for each prompt, as their config may be set later. A user's is kept, with its
        # masks. No member refers back to the enforcer, so that dropping it frees them at once.
        self._running = partial(recognizer_of, running if isinstance(running, CustomRecognizer) else parser)
        self._sequences = Sequences(self._running, self._vocabulary)

    @property
    def root_parser(self) -> CharacterLevelParser:
        return self._parser

    @property
    def eos_token_id(self) -> int | list[int]:
        return self._eos_token_id

    @property
    def regular_tokens(self) -> list[RegularToken]:
        return self._data.regular_tokens

    def get_allowed_tokens(self, token_sequence: Sequence[int] | NDArray[Any]) -> TokenList:
        """The tokens that may follow a sequence: a new prompt, or an earlier sequence and one more token.

        If that token was not allowed, it raises `TokenError`. After an end token only end tokens are allowed.
        """
        tokens = token_sequence.tolist() if hasattr(token_sequence, "tolist") else token_sequence
        matcher = self._sequences.matcher_of(tokens)
        allowed = TokenList(self.use_bitmask, self.vocab_size)
        if matcher is None:
            allowed.extend(self._vocabulary.eos_token_ids)
        else:
            matcher.fill_bitmask(allowed._row)
        return allowed

    def __deepcopy__(self, memo: object) -> TokenEnforcer:
        return self  # It answers by the sequence alone, so a copy would be no different.

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._data, self._parser)


def _set_alphabet(parser: CharacterLevelParser, data: TokenEnforcerTokenizerData) -> None:
    """A user's parser reads `config.alphabet` to learn what "any character" is."""
    config = parser.config
    if isinstance(config, CharacterLevelParserConfig) and not is_restriction(config.alphabet):
        added = "" if config.alphabet == COMPLETE_ALPHABET else config.alphabet
        alphabet = TokenizerAlphabet("".join(dict.fromkeys([*added, *data.tokenizer_alphabet])))
        object.__setattr__(parser, "config", replace(config, alphabet=alphabet))  # It may be frozen.
