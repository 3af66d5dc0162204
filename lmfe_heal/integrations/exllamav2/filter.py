"""The filter that users hand to ExLlamaV2's generators themselves."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from exllamav2.generator.filters import ExLlamaV2Filter

from lmfe_heal.drop_in.enforcer import TokenEnforcer
from lmfe_heal.drop_in.tokenizer_data import TokenEnforcerTokenizerData, data_of
from lmfe_heal.errors import GenerationError, UsageError
from lmfe_heal.generation.row import all_banned_error
from lmfe_heal.generation.stops import Stops, ends_after, stopped_early
from lmfe_heal.healing import Healed, seam_of
from lmfe_heal.integrations.exllamav2.caller import Caller, find_caller, has_stopped
from lmfe_heal.masking.logits import apply_bitmask, rows_without_candidate
from lmfe_heal.masking.matcher import Matcher, matcher_at, step_of
from lmfe_heal.masking.steps import StateStep
from lmfe_heal.masking.store import word_count
from lmfe_heal.parsers.engine.pending import preceded
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.public.arguments import either
from lmfe_heal.parsers.public.base import AnyParser
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.vocabulary import table_of


class ExLlamaV2TokenEnforcerFilter(ExLlamaV2Filter):  # type: ignore[misc]
    """Holds one generation at a time to a parser, or to a healed prompt. It can be used again."""

    _token_to_restore: int | None
    """The only token that the engine's own healing may write."""

    def __init__(
        self,
        parser: AnyParser | Healed | None = None,
        tokenizer: Any = None,
        *,
        character_level_parser: AnyParser | None = None,
        tokenizer_data: Any = None,
    ) -> None:
        """The last two are lm-format-enforcer's names for the first two."""
        given = either(parser=parser, character_level_parser=character_level_parser)
        tokenizer = either(tokenizer=tokenizer, tokenizer_data=tokenizer_data)
        is_data = isinstance(tokenizer, TokenEnforcerTokenizerData)
        super().__init__(None, tokenizer._tokenizer if is_data else tokenizer)
        # Asked at each start: a config may be assigned later.
        self._current: Callable[[], Recognizer | Healed]
        if isinstance(given, Healed):
            self._vocabulary, self._current = seam_of(given).vocabulary, lambda: given
        else:
            data = tokenizer if is_data else data_of(tokenizer, eos_token_id=None)
            self.token_enforcer = TokenEnforcer(data, given)
            self._vocabulary, self._current = data._vocabulary, self.token_enforcer._running
        self._piece = table_of(self._vocabulary).piece
        self._bitmask = np.empty(word_count(self._vocabulary), np.int32)
        self._start(Caller())

    def clone(self, c: Any = None) -> ExLlamaV2TokenEnforcerFilter:
        """An independent filter at the same place."""
        twin: ExLlamaV2TokenEnforcerFilter = type(self).__new__(type(self)) if c is None else c
        twin.__dict__.update(self.__dict__)
        twin._matcher, twin._bitmask = self._matcher.copy(), self._bitmask.copy()
        twin._written, twin._caller = self._written.copy(), Caller()
        return twin

    def begin(self, prefix_str: Any = "") -> None:
        caller = find_caller()
        if caller.bans_strings:
            raise GenerationError(
                "banned strings rewind the output without telling the filter", setting="banned_strings"
            )
        if caller.runs_beside(self._caller):
            raise UsageError("two running jobs share one filter; give each job its own")
        self._start(caller)
        if caller.rolled_back is not None:
            self._follow_engine_healing(caller.rolled_back, caller.already_sampled)

    def feed(self, token: Any) -> None:
        token_id = int(token)
        self._unhook()
        if token_id == self._token_to_restore:
            self._token_to_restore = None
            return
        if token_id in self._stops.tokens and not self._matcher.can_end():
            raise stopped_early(f"stop token {token_id}")
        is_padding = token_id == self._caller.padding_for_end and has_stopped()
        if is_padding and self._matcher.can_end():
            return
        self._matcher.advance(token_id)
        if is_padding:
            raise stopped_early("the stop token")
        self._has_ended = token_id in self._vocabulary.eos_token_ids
        piece = self._piece(token_id) or b""
        self._written += piece
        is_whole = partial(ends_after, self._state)
        self._stops.cut(self._written, start=self._healed_bytes, new_bytes=len(piece), is_whole=is_whole)

    def can_mask_logits(self) -> bool:
        # Only the list path can stop a generator that has no stop condition, or honour filter_prefer_eos.
        needs_list = self._has_ended or (self._caller.prefers_end and self._matcher.can_end())
        return not needs_list and self._token_to_restore is None

    def prepare_logit_mask(self) -> bool:
        self._hook()
        self._matcher.fill_bitmask(self._bitmask)
        return True

    def mask_logits(self, logits: torch.Tensor) -> torch.Tensor:
        apply_bitmask(logits, self._bitmask)
        if rows_without_candidate(logits.reshape(1, -1)):
            raise all_banned_error()
        return logits

    def next(self) -> tuple[list[int], list[int]]:
        """The allowed tokens, and those of them that end the output."""
        self._hook()
        if self._token_to_restore is not None:
            return [self._token_to_restore], []
        end_ids = sorted(self._vocabulary.eos_token_ids)
        if self._has_ended:
            return end_ids, end_ids
        return self._matcher.allowed_tokens(), end_ids if self._matcher.can_end() else []

    def _hook(self) -> None:
        """For one token, joins the user's hooks, which may keep that token from the filters."""
        if (hooks := self._caller.hooks) and self._refuse_hidden_token not in hooks:
            hooks.append(self._refuse_hidden_token)

    def _unhook(self) -> None:
        if self._refuse_hidden_token in self._caller.hooks:
            self._caller.hooks.remove(self._refuse_hidden_token)

    def _refuse_hidden_token(self, result: Any) -> None:
        if not result.feed_filters:
            self._unhook()
            raise GenerationError(
                f"a hook wrote token {int(result.sampled_token)} without feeding it to the filter",
                setting="post_sampling_hooks",
            )

    def _start(self, caller: Caller) -> None:
        constraint = self._constraint = self._current()
        if isinstance(constraint, Healed):
            self._matcher = constraint.matcher()
            self._state: State = preceded(constraint.pending, seam_of(constraint).state)
        else:
            self._matcher, self._state = Matcher(constraint, self._vocabulary), constraint.start()
        self._stops = Stops(caller.stop_conditions, self._vocabulary)
        self._written = bytearray()
        self._healed_bytes = 0  # Those at the start of `_written` that the engine counts as the prompt's.
        self._caller = caller
        self._has_ended = False
        self._token_to_restore = None

    def _follow_engine_healing(self, rolled_back: int, already_sampled: int | None) -> None:
        piece = self._piece(rolled_back)
        if piece is None or isinstance(self._constraint, Healed):
            self._token_to_restore = rolled_back  # A special token stays, and so does a healed prompt.
        else:
            self._healed_bytes = len(piece)
            state = preceded(piece, self._state)
            self._matcher = matcher_at(StateStep(state, step_of(self._matcher).masks), self._vocabulary)
        if already_sampled is None:
            return
        if already_sampled != rolled_back and (
            self._token_to_restore is not None or already_sampled not in self._matcher.allowed_tokens()
        ):
            raise GenerationError(
                f"the dynamic generator's token_healing wrote {self._piece(already_sampled)!r} "
                "without asking the filter; turn it off, and use wrap() or heal() instead",
                setting="token_healing",
            )
        self.feed(already_sampled)
