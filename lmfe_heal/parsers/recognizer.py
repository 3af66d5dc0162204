"""`Recognizer`: a language of outputs, as the rest of the package sees it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from types import MappingProxyType
from typing import Any
from weakref import WeakKeyDictionary

from lmfe_heal.errors import PrefillError, UsageError
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.engine.expectations import reject_prefill
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.engine.tables import Tables
from lmfe_heal.parsers.limits import DEFAULT_LIMITS, Limits

UNUSED_SOURCE = 'a source was given, but nothing quotes it; make a field a Quote, or give it "x-quote": true'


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

    has_quotes = False
    """Whether some string in an output must stand in a source."""

    quoted_source: str | None = None
    """The source that a JSON schema was given. The parts of a combined parser each have their own."""

    @cached_property
    def tables(self) -> Tables:
        """All that has been worked out for it."""
        return Tables(self.limits)

    @cached_property
    def masks(self) -> WeakKeyDictionary[Any, Any]:
        """What `masking` keeps for it, by vocabulary."""
        return WeakKeyDictionary()

    def first_state(self) -> State:
        raise NotImplementedError

    def start(self) -> State:
        tables = self.tables
        start: State | None = tables.others.get(State)
        if start is None:
            self.check_source()
        return start or tables.keep(tables.others, State, tables.run(self.first_state))

    def resume(self, prefill: bytes) -> State:
        """The state after text that the user wrote. Raises `PrefillError`."""
        self.check_source()
        return self.tables.run(self._after_prefill, prefill)

    def check_source(self) -> None:
        """Raises if a quote has no source. Such a recognizer can be built, but not run."""
        if self.has_quotes and self.quoted_source is None:
            raise UsageError("the schema has a Quote, so it needs the text to quote from; pass source=text")

    def with_source(self, source: str) -> Recognizer:
        """The recognizer whose quotes come from this text. It shares what does not depend on that."""
        if not isinstance(source, str):
            raise UsageError(f"source must be a str, not {type(source).__name__}")
        if not self.has_quotes:
            raise UsageError(UNUSED_SOURCE)
        return self._with_source(source)

    def _with_source(self, source: str) -> Recognizer:
        raise NotImplementedError

    def spans(self, text: str) -> dict[str, tuple[int, int]]:
        """For a finished JSON document: where each quote stands in the source, by its JSON pointer."""
        return {}

    def _after_prefill(self, prefill: bytes) -> State:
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
            return self.tables.run(self.resume(output).can_end)
        except PrefillError:
            return False

    def matches(self, output: bytes) -> bool:
        """Whether this is a whole output that the masks would allow."""
        state: State | None = self.start()
        # The limits are those of a step, so each call gets about a token's worth.
        for start in range(0, len(output), 32):
            state = state and self.tables.run(state.feed, output[start : start + 32])
        return state is not None and self.tables.run(state.can_end)

    def __deepcopy__(self, memo: object) -> Recognizer:
        return self
