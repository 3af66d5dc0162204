"""`Recognizer`: a language of outputs, as the rest of the package sees it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from lmfe_heal.errors import PrefillError
from lmfe_heal.parsers.limits import DEFAULT_LIMITS, Limits
from lmfe_heal.parsers.metering import within
from lmfe_heal.parsers.protocol import State, reject_prefill


class Recognizer:
    """What runs for a public parser. Any number of matchers, vocabularies and threads can share one.

    Masks are kept by recognizer, so its language never changes: another config, or a vocabulary's special
    tokens, give another recognizer.
    """

    name = "parser"
    """What an error message calls it."""

    limits: Limits = DEFAULT_LIMITS

    markers: Mapping[str, int] = MappingProxyType({})
    """The special tokens that it may write, once bound. In an output's text they stand as their names."""

    reasoning_markers: tuple[str, str] | None = None
    """What opens and closes the reasoning, if the output starts with some."""

    tools: Sequence[dict[str, Any]] = ()
    """The definitions of the tools that an output may call, for a chat template."""

    def start(self) -> State:
        raise NotImplementedError

    def resume(self, prefill: bytes) -> State:
        """The state after text that the user wrote. Raises `PrefillError`."""
        start = self.start()
        return start.feed(prefill) or reject_prefill(start, prefill)

    def value(self, text: str) -> Any:
        """What a finished output stands for."""
        return text

    def bound(self, special_tokens: Mapping[str, int], end_ids: Collection[int]) -> Recognizer:
        """The recognizer for a vocabulary, in which each marker is a special token or else is text."""
        return self

    @property
    def root_openers(self) -> str:
        """Which of `{` and `[` may open the output. Healing looks for them to find a prefill."""
        return ""

    def named_characters(self) -> Iterable[str]:
        """Those that `get_allowed_characters` tries beside the alphabet's, such as the `é` of a pattern."""
        return ""

    def reasoning(self, text: str) -> str | None:
        """The reasoning in an output, which may be unfinished."""
        return None

    @property
    def answer_recognizer(self) -> Recognizer:
        """The recognizer of what follows any reasoning."""
        return self

    def answer(self, text: str) -> tuple[Recognizer, str] | None:
        """That recognizer and its part of an output, or None if the reasoning goes on."""
        return self, text

    def is_whole(self, output: bytes) -> bool:
        """Whether this is a whole output, of which the user may have written a part."""
        try:
            return self.resume(output).can_end()
        except PrefillError:
            return False

    def matches(self, output: bytes) -> bool:
        """Whether this is a whole output that the masks would allow."""
        state: State | None = within(self.limits, self.start)
        # `feed` goes one call deeper for each lexeme, so it is given no more than a token's worth.
        for start in range(0, len(output), 32):
            state = state and within(self.limits, state.feed, output[start : start + 32])
        return state is not None and state.can_end()

    def __deepcopy__(self, memo: object) -> Recognizer:
        return self
