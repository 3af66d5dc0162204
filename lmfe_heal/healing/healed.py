"""`heal` and its result."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from lmfe_heal.errors import LimitError, PrefillError, UsageError
from lmfe_heal.healing import rollback
from lmfe_heal.healing.branches import Branch, every_spelling, single_step
from lmfe_heal.healing.cover import cover
from lmfe_heal.healing.modes import parse_mode
from lmfe_heal.healing.prompt import IdsWithImages, Prompt
from lmfe_heal.healing.steps import BranchStep, plain_step
from lmfe_heal.lazy import cached_property
from lmfe_heal.masking.matcher import Matcher, matcher_at
from lmfe_heal.masking.steps import Step
from lmfe_heal.parsers.engine.pending import ANY_TEXT
from lmfe_heal.parsers.engine.state import State
from lmfe_heal.parsers.public.base import AnyParser, recognizer_of
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.vocabulary import Vocabulary, table_of

_NO_PREFILL = (
    "The prompt's end was taken for the start of the output; if it is something else, such as a cut-off log, "
    "pass prefill=\"\" (--prefill '' on the command line)"
)


@dataclass(eq=False, repr=False)
class Seam:
    """Where a healed prompt meets its output: what the rest of the package needs of a `Healed`."""

    vocabulary: Vocabulary
    parser: Recognizer | None
    pending: bytes
    prefill: bytes
    """With the split character, if there is any prefill."""
    split_character: bytes
    branch: Branch | None
    """The token sequences that the mode prefers for the pending bytes, or None for any."""

    @cached_property
    def state(self) -> State:
        """Where the parser stands at the prompt's end, however far healing rolls back."""
        if self.parser is None:
            return ANY_TEXT
        return self.parser.resume(self.prefill) if self.prefill else self.parser.start()

    @cached_property
    def first_step(self) -> Step:
        vocabulary, pending = self.vocabulary, self.pending
        plain = plain_step(pending, self.state, self.parser, vocabulary)
        if pending and self.branch:
            step = BranchStep(plain, pending, self.branch)
            if plain.masks.tables.run(step.is_alive, vocabulary):
                return step
        if all(table_of(vocabulary).tree.prefixes_of(bytes((byte,))) for byte in set(pending)):
            return plain
        # Without a token for each byte, a first token may leave a rest that nothing can write.
        return BranchStep(plain, pending, every_spelling(pending, vocabulary))


@dataclass(frozen=True, eq=False, kw_only=True)
class Healed:
    """A prompt with its end rolled back. `heal` makes one, and it serves any number of generations."""

    input_ids: list[int] = field(repr=False)
    """What the model is given."""

    pending: bytes
    """The rolled-back bytes, which the model must write first."""

    prefill: str
    """The part of the output that the prompt already holds."""

    mode: str
    """The mode that was used, with `auto` resolved."""

    _vocabulary: Vocabulary = field(repr=False)
    _parser: Recognizer | None = field(repr=False)
    _split_character: bytes = field(repr=False)
    _branch: Branch | None = field(repr=False)
    _rolled_back: int = field(default=0, repr=False)
    """How many more tokens the prompt had than `input_ids` has."""
    _images: Any = field(default=None, repr=False)

    def matcher(self, *, max_tokens: int | None = None) -> Matcher:
        """A new matcher for the pending bytes and then the parser. `max_tokens` counts the tokens of both."""
        return matcher_at(self._seam.first_step, self._vocabulary, max_tokens)

    @cached_property
    def _seam(self) -> Seam:
        prefill = self.prefill.encode() + self._split_character if self.prefill else b""
        return Seam(
            self._vocabulary, self._parser, self.pending, prefill, self._split_character, self._branch
        )

    def __getstate__(self) -> dict[str, Any]:
        return {name: vars(self)[name] for name in self.__dataclass_fields__}


def seam_of(healed: Healed) -> Seam:
    return healed._seam


def images_of(healed: Healed) -> Any:
    """What the engine made of the prompt's images, or None."""
    return healed._images


def heal(
    prompt: str | Sequence[int],
    vocabulary: Vocabulary,
    parser: AnyParser | None = None,
    *,
    prefill: str = "auto",
    mode: str | int = "auto",
    special_tokens: bool = False,
) -> Healed:
    """Rolls back the end of a prompt, so that the model may write it again in tokens of its own choice.

    `prefill` is the part of the output that the prompt ends with: "auto" finds an unfinished JSON object
    or array, and "" says that there is none. With `special_tokens`, the name of a special token in a text
    prompt is read as that token.
    """
    if not isinstance(vocabulary, Vocabulary):
        raise UsageError(f"expected Vocabulary.from_tokenizer(tokenizer), not {type(vocabulary).__name__}")
    parser = None if parser is None else recognizer_of(parser)
    name = parse_mode(mode)
    if name == "exact":
        raise UsageError(
            'mode "exact" needs the model\'s probabilities: pass heal="exact" to the generate() of a wrapped '
            'engine, or use mode="cover", which needs no model'
        )
    parser = parser and parser.bound(vocabulary.special_tokens, vocabulary.eos_token_ids)
    source = Prompt.read(prompt, vocabulary, special_tokens)
    ids = source.ids
    count, branch = _roll_back(ids, vocabulary, name)
    kept = ids[: len(ids) - count]
    healed = Healed(
        input_ids=kept if type(kept) is list else list(kept),
        pending=rollback.spell(ids[len(kept) :], vocabulary),
        prefill=source.prefill(prefill, parser),
        mode=name,
        _vocabulary=vocabulary,
        _parser=parser,
        _split_character=source.split_character(),
        _branch=branch,
        _rolled_back=count,
        _images=ids.images if isinstance(ids, IdsWithImages) else None,
    )
    try:
        _ = seam_of(healed).state  # A prefill that the parser rejects raises now, not at the first mask.
    except (PrefillError, LimitError) as error:
        if healed.prefill:
            error.args = (f"{error}. {_NO_PREFILL}",)
        raise
    return healed


def _roll_back(ids: Sequence[int], vocabulary: Vocabulary, mode: str) -> tuple[int, Branch | None]:
    """How many tokens go, and how they may be written again."""
    if mode == "cover":
        return cover(ids, vocabulary)
    if mode in ("d", "d1"):
        count = rollback.count_coverable(ids, vocabulary)
    else:
        count = rollback.count_fixed(ids, vocabulary, int(mode.removeprefix("r")))
    if count and mode in ("1", "d1"):
        return count, single_step(rollback.spell(ids[-count:], vocabulary), vocabulary)
    return count, None
