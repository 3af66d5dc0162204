"""The model behind the server, and the work that a request may ask of it."""

from collections.abc import AsyncGenerator, Mapping
from dataclasses import dataclass, field

from lmfe_heal.errors import LimitError
from lmfe_heal.generation.streaming import Update
from lmfe_heal.generation.wrapper import AsyncWrapper
from lmfe_heal.lazy import cached_property
from lmfe_heal.serving.openai.bodies import Body, check_ids
from lmfe_heal.serving.openai.refusals import Refusal

Stream = AsyncGenerator[Update, None]


@dataclass(kw_only=True)
class ServedModel:
    name: str
    wrapper: AsyncWrapper
    sampler_names: Mapping[str, str] = field(default_factory=dict)
    """The engine's names for the sampler's settings, where they are not the protocol's."""
    max_tokens: int
    """The most that a request may ask for."""
    special_tokens: bool = False
    """Whether their names are read in a completion's text, unless the request says."""

    def __post_init__(self) -> None:
        model = self.wrapper._engine
        self._vocabulary, self.context_length = model.vocabulary, model.context_length

    def check_name(self, name: str | None) -> None:
        if name not in (None, self.name):
            reason = f"this server has only {self.name!r}"
            raise Refusal(reason, status=404, param="model", code="model_not_found")

    def streams(self, body: Body) -> list[Stream]:
        """One for each choice, not yet started. This compiles, encodes and heals, so it blocks."""
        self.check_name(body.model)
        if body.longest_text() > self._longest_prompt:  # To encode it would take seconds.
            raise LimitError("the prompt is too long", limit="context_length", value=self.context_length)
        options = body.options() | body.sampling(len(self._vocabulary), self.sampler_names)
        options["max_tokens"] = body.token_limit(self.max_tokens)
        prompts, parser = body.prompts(), body.parser(self._vocabulary)
        if isinstance(prompts[0], str) and not body.describe:
            options.setdefault("special_tokens", self.special_tokens)
        for prompt in prompts:
            if prompt and isinstance(prompt[0], int):
                check_ids(prompt, len(self._vocabulary), "prompt")
        return [
            self.wrapper.stream(prompt, parser, seed=body.seed_of(choice), **options)
            for prompt in prompts
            for choice in range(body.n)
        ]

    @cached_property
    def _longest_prompt(self) -> int:
        names = map(str.encode, self._vocabulary.special_tokens)
        return self.context_length * max(len(piece or b"") for piece in (*self._vocabulary.pieces, *names))
