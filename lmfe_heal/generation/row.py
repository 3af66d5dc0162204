"""One output in progress. An engine masks its logits with it and hands it each token."""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from lmfe_heal.chat.replies.message import new_call_id
from lmfe_heal.errors import CutOffError, GenerationError, LimitError, TokenError
from lmfe_heal.generation.confidence import Recorder, observe_together
from lmfe_heal.generation.constraints import allows_only_end_tokens, is_allowed
from lmfe_heal.generation.detokenizer import Detokenizer
from lmfe_heal.generation.result import FinishReason, Result
from lmfe_heal.generation.stops import stopped_early
from lmfe_heal.generation.trace import Tracer, as_array, flags_of
from lmfe_heal.healing import Healed, heal, images_of, seam_of
from lmfe_heal.masking.devices import Readback, is_tensor
from lmfe_heal.masking.logits import apply_bitmask, as_numpy_if_free, rows_without_candidate
from lmfe_heal.masking.matcher import is_narrowed, without_budget
from lmfe_heal.masking.store import word_count
from lmfe_heal.vocabulary import Vocabulary


class Row:
    """Decides by itself when it is finished, and why. A fault finishes it, and spares the rest of a batch."""

    def __init__(
        self,
        healed: Healed,
        *,
        input_ids: list[int],
        max_tokens: int,
        context_length: int,
        closes: bool = False,
        skip_forced: bool = False,
        trace: bool = False,
        confidence: bool = False,
    ) -> None:
        room = context_length - len(input_ids) - 1
        if room < 1:
            raise LimitError(
                f"a prompt of {len(input_ids)} tokens leaves no room for an output",
                limit="context_length",
                value=context_length,
            )
        self.healed = healed
        self.seam = seam_of(healed)
        self.images = images_of(healed)
        self.vocabulary = self.seam.vocabulary
        self.first_call_id = new_call_id()
        self.closes = closes
        self.tracer = Tracer(self.vocabulary) if trace else None
        self.ids = input_ids
        """The prompt's tokens, then those written so far."""
        self.bitmask = np.empty(word_count(self.vocabulary), np.int32)
        """The tokens allowed next."""
        self.finish_reason: FinishReason | None = None
        self.error: Exception | None = None
        self.on_token: Callable[[], None] | None = None
        """Called after each token, on the engine's thread."""

        self._limit = ("max_tokens", max_tokens) if max_tokens <= room else ("context_length", context_length)
        self._tokens_left = min(max_tokens, room)
        self.matcher = healed.matcher(max_tokens=self._tokens_left) if closes else healed.matcher()
        self._budget_is_in_play = False  # It narrows this step, and may have removed the model's choice.
        self._was_closed = False
        self._wants_forcing = skip_forced and self.seam.parser is not None
        self._forces = False
        self._forced: deque[int] = deque()
        self._text = Detokenizer(self.seam)
        self._recorder = Recorder(self.seam, self._text.piece) if confidence else None
        self._unmasked: Readback | None = None
        self._prompt_length = len(input_ids)
        self._guarded(self._look_ahead)

    @property
    def is_finished(self) -> bool:
        return self.finish_reason is not None

    @property
    def steps_left(self) -> int:
        """The most tokens that the engine may still sample. The last counts only if it ends the row."""
        return self._tokens_left + 1

    def stop_at(self, conditions: Iterable[str | int]) -> None:
        """Takes over the user's stop strings and tokens: the engine would find them in pending bytes too."""
        self._text.stops.add(conditions)

    def allow_forcing(self) -> None:
        """The engine's word that no setting bans a token, or needs to see each step.

        The row then writes forced text in the tokenizer's own tokens. Its masks hold the engine to them,
        so the output is the same whether or not the engine goes on to `skip` them.
        """
        self._forces = self._wants_forcing
        if self._forces and not self.is_finished:
            self._guarded(self._look_ahead)

    @property
    def skippable(self) -> int:
        """How many of the next tokens need no forward pass. A trace needs them all."""
        return 0 if self.is_finished or self.tracer else len(self._forced)

    def skip(self, count: int) -> list[int]:
        """Writes so many of the `skippable` tokens, and gives them."""
        tokens = list(self._forced)[:count]
        for token_id in tokens:
            self.accept(token_id)
        return tokens

    def allowed_tokens(self) -> list[int]:
        return [self._forced[0]] if self._forced else self.matcher.allowed_tokens()

    def observe(self, logits: Any) -> None:
        """Sees what the model wanted, before the mask goes on."""
        observe_rows([self], logits[None])

    def _study(self, logits: Any) -> None:
        scores = as_array(logits, len(self.vocabulary))
        if self.tracer:
            self.tracer.observe(scores, flags_of(self.matcher, len(scores)))
        if self._budget_is_in_play:
            unbudgeted = flags_of(without_budget(self.matcher), len(scores))
            choice = np.where(unbudgeted, scores, -np.inf).argmax()
            self._budget_is_in_play = not flags_of(self.matcher, len(scores))[choice]

    def accept(self, token_id: int) -> None:
        """Takes the sampled token. A finished row ignores it."""
        if self.is_finished:
            return
        self._guarded(lambda: self._advance(token_id))
        if self.on_token:
            self.on_token()

    def fail(self, error: Exception) -> None:
        self.finish_reason, self.error = "error", error

    def end(self, cause: str = "the engine") -> None:
        """Ends the row from outside, which is a fault unless the output is whole."""
        if self.is_finished:
            return
        if self.matcher.can_end():
            self.finish_reason = "stop"
        else:
            self.fail(stopped_early(cause))

    def result(self) -> Result:
        self.end()
        assert self.finish_reason is not None
        completion = self.completion()
        text = self.healed.prefill + completion
        obstacle = self.error
        if self.finish_reason == "length":
            obstacle = CutOffError(text, limit=self._limit[0], value=self._limit[1])
        is_closed = self.finish_reason == "stop" and self._was_closed
        return Result(
            text=text,
            completion=completion,
            finish_reason="closed" if is_closed else self.finish_reason,
            trace=self.tracer.steps if self.tracer else None,
            _parser=self.seam.parser,
            _first_call_id=self.first_call_id,
            _obstacle=obstacle,
            _transcript=self._recorder.transcript if self._recorder else None,
            _prompt_tokens=self._prompt_length + self.healed._rolled_back,
            _completion_tokens=len(self.ids) - self._prompt_length,
        )

    def completion(self) -> str:
        return self._text.completion(is_final=self.is_finished)

    def _guarded(self, action: Callable[[], None]) -> None:
        try:
            action()
        except Exception as error:
            self.fail(error)

    def _check(self, token_id: int) -> None:
        """The engine or another processor may have overruled the mask."""
        vocabulary = self.vocabulary
        if not is_allowed(self.bitmask, token_id):
            self.matcher.copy().advance(token_id)  # Its error says what was expected.
            raise GenerationError(f"the engine wrote token {token_id} in place of forced text")
        is_known = self._text.piece(token_id) or token_id in vocabulary.eos_token_ids
        if not is_known and token_id not in vocabulary.special_tokens.values():
            raise GenerationError(f"the engine wrote token {token_id}, which the tokenizer does not have")

    def _advance(self, token_id: int) -> None:
        self._check(token_id)
        if self._unmasked is not None:
            self._study(self._unmasked.wait())
            self._unmasked = None
        self._was_closed |= self._budget_is_in_play
        if self._recorder:
            self._recorder.record(token_id, self.bitmask, is_forced=bool(self._forced))
        if self.tracer and (self._tokens_left or token_id in self.vocabulary.eos_token_ids):
            self.tracer.record(token_id, self.matcher, self._text.pending_left, is_forced=bool(self._forced))
        if self._forced:
            self._forced.popleft()
        if token_id in self._text.stops.tokens and not self._text.pending_left:
            self.end(f"stop token {token_id}")
            return
        self.matcher.advance(token_id)
        if token_id in self.vocabulary.eos_token_ids:
            self.finish_reason = "stop"
        elif self._tokens_left == 0:
            self.finish_reason = "length"
        else:
            self._tokens_left -= 1
            self.ids.append(token_id)
            if self._text.write(token_id):
                self.finish_reason = "stop"
            else:
                self._look_ahead()

    def _look_ahead(self) -> None:
        """Fills the next mask, and finishes at once where the model's choice could change nothing."""
        can_end = self.matcher.can_end()
        if self._tokens_left == 0 and not can_end:
            self.finish_reason = "length"
            return
        self.matcher.fill_bitmask(self.bitmask)
        is_closing = self.closes and is_narrowed(self.matcher)
        if can_end and not is_closing and allows_only_end_tokens(self.bitmask, self.vocabulary):
            self.finish_reason = "stop"
        # Healed text is the model's to spell.
        elif self._forces and not self._forced and not self._text.pending_left:
            self._forced.extend(self._forced_tokens())
        if self._forced:
            self.bitmask[:] = 0
            self.bitmask.view(np.uint32)[self._forced[0] // 32] = 1 << self._forced[0] % 32
        self._budget_is_in_play = is_closing and not self._forced

    def _forced_tokens(self) -> list[int]:
        """Not those that only the budget forces: there the model is asked, to learn if it wanted others."""
        if not self.closes:
            return self.matcher.forced_tokens()
        tokens, ahead = without_budget(self.matcher).forced_tokens(), self.matcher.copy()
        for count, token_id in enumerate(tokens):
            try:
                ahead.advance(token_id)
            except TokenError:
                return tokens[:count]
        return tokens


class Probe(Row):
    """Writes nothing: it keeps the model's logits after its ids, for `exact` healing or for labels."""

    def __init__(
        self, input_ids: list[int], vocabulary: Vocabulary, context_length: int, images: Any = None
    ) -> None:
        unhealed = heal(input_ids, vocabulary, mode=0)
        super().__init__(unhealed, input_ids=input_ids, max_tokens=1, context_length=context_length)
        self.images = images
        self._logits: Any = None

    def keep(self, logits: Any) -> None:
        self._logits = as_array(logits, len(self.vocabulary)).copy()
        self.finish_reason = "stop"

    @property
    def logits(self) -> Any:
        if self._logits is None:
            raise self.error or GenerationError("the engine gave no logits to weigh")
        return self._logits


def observe_rows(rows: Sequence[Row], logits: Any) -> None:
    """Shows each row its logits before the mask goes on. Nothing is read from the device until `accept`."""
    for index, row in enumerate(rows):
        if not row.is_finished and (row.tracer or row._budget_is_in_play):
            own = logits[index]
            row._unmasked = Readback(own.detach().float().clone() if is_tensor(own) else own.copy())
    recorders = [None if row.is_finished or row._forced else row._recorder for row in rows]
    if any(recorders):
        observe_together(recorders, logits[:, : len(rows[0].vocabulary)], np.array([r.bitmask for r in rows]))


def mask_rows(rows: Sequence[Row], logits: Any) -> None:
    """Masks a (rows, vocabulary) array of logits in place, and fails the rows that have no token left."""
    logits = as_numpy_if_free(logits)
    observe_rows(rows, logits)
    for index, row in enumerate(rows):
        if isinstance(row, Probe) and not row.is_finished:
            row.keep(logits[index])
    apply_bitmask(logits, np.array([row.bitmask for row in rows]))
    stuck = rows_without_candidate(logits)
    for index, row in enumerate(rows):
        if not row.is_finished and index in stuck:
            row.fail(all_banned_error())
        if row.is_finished:
            # The engine may sample once more. An end token frees it even if nobody is there to cancel it.
            logits[index] = 0
            logits[index, list(row.vocabulary.eos_token_ids)] = 100


def all_banned_error() -> GenerationError:
    return GenerationError(
        "no token is left to sample: the settings ban all that the constraint allows, or the logits are NaN",
        setting="banned tokens",
    )
