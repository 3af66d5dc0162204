"""How sure the model was of each value, from the odds at each token.

Tokens don't line up with values: ` "`, `"` and `":"` all open a string, and `",` and `"}` both close it.
So each likely token is read against the value's own text. It gets some way into the value, or writes
a rival, or is about something else, such as another key.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from lmfe_heal.errors import GenerationError
from lmfe_heal.generation.constraints import is_allowed
from lmfe_heal.generation.odds import Odds, Reading, Shares
from lmfe_heal.healing.healed import Seam
from lmfe_heal.vocabulary import table_of

_WHITESPACE = b" \t\r\n"
_AFTER_A_NUMBER = b",]}" + _WHITESPACE
_RIVAL, _UNRELATED = -1, -2


class Step(NamedTuple):
    start: int
    end: int
    """Where its token stands in the transcript."""
    odds: Odds | None
    """None for forced text."""
    allows_digit: bool


class Transcript:
    """The bytes of an output, with the prompt's part of it, and the step that wrote each."""

    def __init__(self, given: bytes, pending: bytes) -> None:
        begun = max(given, pending, key=len)
        self.offset = len(begun) - len(given)
        """Where the output starts: healing may write text from before it again."""
        self.prompt_size = len(begun)
        self.text = bytearray(begun)
        self.steps: list[Step] = []
        self._written = len(begun) - len(pending)

    def add(self, piece: bytes, odds: Odds | None, allows_digit: bool) -> None:
        start, self._written = self._written, self._written + len(piece)
        self.text[start : self._written] = piece
        self.steps.append(Step(start, self._written, odds, allows_digit))

    def confidence(self, start: int, end: int, *, is_json: bool) -> tuple[float, float]:
        """The probability, and the removed probability, of the value between two offsets of the output."""
        value = _Value(self, self.offset + start, self.offset + end, is_json)
        return (1.0, 0.0) if value.is_given else (value.probability(), value.removed_probability())


class Recorder:
    """Writes a row's transcript."""

    def __init__(self, seam: Seam, piece_of: Callable[[int], bytes]) -> None:
        self.transcript = Transcript(seam.prefill, seam.pending)
        self._piece_of = piece_of
        self._end_ids = seam.vocabulary.eos_token_ids
        tree = table_of(seam.vocabulary).tree
        self._digit_ids = [token for digit in b"0123456789" for token in tree.prefixes_of(bytes((digit,)))]
        self._seen: tuple[Reading, int] | None = None

    def observe(self, reading: Reading, index: int) -> None:
        self._seen = reading, index

    def record(self, token_id: int, bitmask: Any, *, is_forced: bool) -> None:
        seen, self._seen, odds = self._seen, None, None
        if not is_forced:
            if seen is None:
                raise GenerationError(
                    "confidence needs the logits, which the engine does not show with these settings",
                    setting="confidence",
                )
            odds = seen[0].odds(seen[1], token_id, self._piece_or_end)
        # Only a space can lead to a number without starting it.
        has_space = odds is not None and any(piece == b" " for piece, _ in odds.allowed)
        allows_digit = has_space and any(is_allowed(bitmask, token) for token in self._digit_ids)
        self.transcript.add(self._piece_of(token_id), odds, allows_digit)

    def _piece_or_end(self, token_id: int) -> bytes | None:
        # No text holds the byte FF, so a special token agrees with no value.
        return None if token_id in self._end_ids else self._piece_of(token_id) or b"\xff"


class _Value:
    """One value, and the steps that bear on it.

    A *position* counts the bytes of the *lead*, which is what its first step wrote before it, and then its
    own. Whitespace between JSON's lexemes is left out. The position after the last means that it has ended.
    """

    def __init__(self, transcript: Transcript, start: int, end: int, is_json: bool) -> None:
        self._transcript, self._start, self._end, self._is_json = transcript, start, end, is_json
        text, steps = transcript.text, transcript.steps
        opener = bytes(text[start : start + 1])
        self._is_number = is_json and opener in b"-0123456789"
        self._is_container = is_json and opener in b"[{"
        self._ends_itself = is_json and not self._is_number
        self._ended_at = end if self._ends_itself else end + 1
        self.is_given = self._ended_at <= transcript.prompt_size

        # From the colon, comma or bracket on, any token could have begun the value. So could a healed one.
        gap = max(start - 1, 0) if is_json or start == transcript.prompt_size else start
        while is_json and gap and text[gap] in _WHITESPACE:
            gap -= 1
        first = bisect_right(steps, gap, key=lambda step: step.end)
        first = min(first, bisect_left(steps, gap, key=lambda step: step.start))
        last = bisect_left(steps, self._ended_at, key=lambda step: step.start)
        self._steps, self._next_steps = steps[first:last], steps[last : last + 1]
        self._origin = min([start, *(step.start for step in self._steps[:1])])
        self._lead = len(self._squeezed(self._origin, start, is_json))
        self._text = self._squeezed(self._origin, start, is_json)
        self._text += self._squeezed(start, end, self._is_container)
        self._ended = len(self._text) + 1
        self._positions = [*(self._position(step.start) for step in self._steps), self._ended]

    def probability(self) -> float:
        """From the last step back, as a token that gets further leaves fewer steps to go."""
        positions = self._positions
        rest = [1.0] * len(positions)
        for index, step in reversed(list(enumerate(self._steps))):
            rest[index] = rest[index + 1]
            if step.odds is None:
                continue
            total, agreed = step.odds.taken, step.odds.taken * rest[index + 1]
            for piece, share in step.odds.allowed:
                reached = self._reach(piece, index)
                if reached == positions[index + 1]:
                    agreed += share * rest[index + 1]
                elif reached > positions[index + 1]:
                    agreed += share * rest[bisect_right(positions, reached) - 1]
                elif self._is_beside_the_point(reached, piece, step):
                    continue
                total += share
            if positions[index] >= self._lead:
                total += _unnamed(step.odds.allowed, step.odds.taken)
            rest[index] = agreed / total if total else 0.0
        return min(rest[0], 1.0)

    def removed_probability(self) -> float:
        left = 1.0
        for index, step in enumerate(self._steps):
            if step.odds is not None:
                left *= 1 - self._removed_at(index, step.odds)
        for step in self._next_steps if self._is_number else ():
            # In `44,30` and `1 200` the number's end was allowed, and only the digits after it were not.
            if step.odds is not None and self._squeezed(self._end, step.start, False) in (b",", b" "):
                digits = sum(share for piece, share in step.odds.forbidden if piece and piece[:1].isdigit())
                left *= 1 - digits * (1 - step.odds.kept)
        return min(max(1 - left, 0.0), 1.0)

    def _removed_at(self, index: int, odds: Odds) -> float:
        """The share of forbidden rivals, among the tokens that would have written this value or a rival."""
        step, has_begun = self._steps[index], self._positions[index] >= self._lead
        pending = bytes(self._transcript.text[step.start : self._transcript.prompt_size])
        rivals = _unnamed(odds.forbidden) if has_begun and not pending else 0.0
        harmless = 0.0
        for piece, share in odds.forbidden:
            if not (piece or b"").startswith(pending) or (reached := self._reach(piece, index)) == _UNRELATED:
                continue
            # A bare comma may have been meant as part of the number.
            if reached == _RIVAL or (self._is_number and piece == b","):
                rivals += share
            elif reached > self._lead or reached >= self._positions[index + 1]:
                harmless += share
        allowed = odds.taken + (_unnamed(odds.allowed, odds.taken) if has_begun else 0.0)
        allowed += sum(share for piece, share in odds.allowed if self._reach(piece, index) != _UNRELATED)
        total = odds.kept * allowed + (1 - odds.kept) * (rivals + harmless)
        return (1 - odds.kept) * rivals / total if total else 0.0

    def _reach(self, piece: bytes | None, index: int) -> int:
        """The position after a token, had it been written at that step."""
        text, lead, position = self._text, self._lead, self._positions[index]
        if piece is None:
            return self._ended if position == len(text) else _UNRELATED if position < lead else _RIVAL
        for byte in piece:
            if position == len(text):
                return self._ended if self._is_number and byte in _AFTER_A_NUMBER else _RIVAL
            if byte == text[position]:
                position += 1
                if position == len(text) and self._ends_itself:
                    return self._ended
            elif not (byte in _WHITESPACE and self._is_json and (position <= lead or self._is_container)):
                return _UNRELATED if position < lead else _RIVAL
        return position

    def _is_beside_the_point(self, reached: int, piece: bytes | None, step: Step) -> bool:
        """Whether a token that got less far than the one written says nothing about the value."""
        if reached == _UNRELATED:
            return True
        if reached == _RIVAL or reached > self._lead or not self._is_json:
            return False
        # Most tokenizers write a number as a space and then digits, so there the space is a choice.
        may_lead_to_number = step.allows_digit or step.start < self._transcript.prompt_size
        is_digit = self._text[self._lead : self._lead + 1].isdigit()
        return not (piece == b" " and reached == self._lead and may_lead_to_number and not is_digit)

    def _position(self, offset: int) -> int:
        if offset <= self._start:
            return len(self._squeezed(self._origin, offset, self._is_json))
        if self._is_container:
            return self._lead + len(self._squeezed(self._start, offset, True))
        return self._lead + offset - self._start

    def _squeezed(self, start: int, end: int, drops_whitespace: bool) -> bytes:
        text = bytes(self._transcript.text[start:end])
        return text.translate(None, _WHITESPACE) if drops_whitespace else text


def _unnamed(shares: Shares, *others: float) -> float:
    """The share of the tokens that were not among the likeliest."""
    return max(0.0, 1 - sum(share for _, share in shares) - sum(others))


def observe_together(recorders: Sequence[Recorder | None], logits: Any, bitmask: Any) -> None:
    """Each recorder has a row of the logits and of the bitmask."""
    reading = Reading(logits, bitmask)
    for index, recorder in enumerate(recorders):
        if recorder is not None:
            recorder.observe(reading, index)
