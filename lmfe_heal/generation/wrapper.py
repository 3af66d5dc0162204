"""What `wrap` returns, for every engine."""

from collections.abc import AsyncGenerator, Generator, Iterable
from contextlib import aclosing, closing
from typing import Any

from lmfe_heal.generation.engine import AsyncEngine, Engine, Options
from lmfe_heal.generation.labels import Choice
from lmfe_heal.generation.request import Batch, Prompt
from lmfe_heal.generation.result import Result, unless_failed
from lmfe_heal.generation.streaming import Feed, Update


class Wrapper:
    """Heals prompts and constrains outputs on one engine. Calls from several threads take turns."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine

    def generate(
        self,
        prompt: Prompt,
        schema: Any = None,
        *,
        max_tokens: int = 1024,
        heal: str | int = "auto",
        prefill: str = "auto",
        **options: Any,
    ) -> Result:
        """Continues text, token ids or chat messages. A fault raises.

        `schema` is a JSON schema, a type, a compiled `re` pattern or a parser; with none, this only heals.

        - `max_tokens=1024`: the most tokens to write, not counting the end token.
        - `on_limit="cut"`: or "close", to finish a valid output within that limit.
        - `heal="auto"`: the healing mode; 0 is none.
        - `prefill="auto"`: the start of the output that the prompt ends with.
        - `special_tokens=False`: whether to read the names of special tokens in a text prompt.
        - `describe=False`: whether to write the schema into the prompt.
        - `skip_forced=True`: whether to write forced text without asking the model.
        - `trace=False`: whether to fill `Result.trace`.
        - `confidence=False`: whether to fill the probabilities in `Result.fields`.
        - `source=None`: the text that the schema's quotes come from.
        - `stop=None`: a string or a token id that ends the output, or a list of them.
        - `tools=None`: tools that the model may call in place of an answer, or a `ToolCallParser`.
        - `tool_choice=None`, `parallel_tool_calls=None`: as in OpenAI's protocol.
        - `chat_template_kwargs=None`: variables for the chat template, such as `enable_thinking`.
        - `max_reasoning_tokens=None`: after so many, the reasoning is closed.

        Other options go to the engine.
        """
        options.update(max_tokens=max_tokens, heal=heal, prefill=prefill)
        [result] = self._run(Batch.of_one(prompt, schema, options, self._engine), options)
        return unless_failed(result)

    def generate_batch(self, prompts: Iterable[Prompt], schema: Any = None, **options: Any) -> list[Result]:
        """As `generate`, with a result for each prompt. A row's fault is in its `error`.

        The schema, and each option that `generate` lists, may be a list with one item for each prompt.
        """
        return self._run(Batch(prompts, schema, options, self._engine), options)

    def stream(self, prompt: Prompt, schema: Any = None, **options: Any) -> Generator[Update, None, None]:
        """As `generate`, with an update whenever the text grows. Closing the iterator stops the model."""
        batch, feed = Batch.of_one(prompt, schema, options, self._engine), Feed()
        return feed.from_thread(lambda: self._run(batch, options, feed)[0])

    def choose(self, prompt: Prompt, labels: Iterable[str], **options: Any) -> dict[str, float]:
        """Each label's probability as the whole text that follows the prompt, likeliest first.

        They add up to 1. The options are `generate`'s for a prompt: `heal`, `special_tokens` and
        `chat_template_kwargs`.
        """
        choice = Choice(prompt, labels, options, self._engine)
        with self._engine.turn:
            self._engine.score(choice.probes, {})
        return choice.probabilities()

    def _run(self, batch: Batch, options: Options, feed: Feed | None = None) -> list[Result]:
        with self._engine.turn:
            if batch.needs_weighing:
                for probes in batch.weigh(self._engine.randomness(options)):
                    self._engine.score(probes, options)
            if feed:
                feed.follow(batch.rows())
            with closing(self._engine.run(batch.unfinished_rows(), options)) as steps:
                for _ in steps:
                    pass
        return batch.results()


def engine_of(wrapper: Wrapper) -> Engine:
    return wrapper._engine


class AsyncWrapper:
    """`Wrapper` for an engine that is awaited. Concurrent calls share its batches."""

    def __init__(self, engine: AsyncEngine) -> None:
        self._engine = engine

    async def generate(
        self,
        prompt: Prompt,
        schema: Any = None,
        *,
        max_tokens: int = 1024,
        heal: str | int = "auto",
        prefill: str = "auto",
        **options: Any,
    ) -> Result:
        """As `Wrapper.generate`."""
        options.update(max_tokens=max_tokens, heal=heal, prefill=prefill)
        [result] = await self._run(Batch.of_one(prompt, schema, options, self._engine), options)
        return unless_failed(result)

    async def generate_batch(
        self, prompts: Iterable[Prompt], schema: Any = None, **options: Any
    ) -> list[Result]:
        """As `Wrapper.generate_batch`."""
        return await self._run(Batch(prompts, schema, options, self._engine), options)

    def stream(self, prompt: Prompt, schema: Any = None, **options: Any) -> AsyncGenerator[Update, None]:
        """As `Wrapper.stream`, for `async for`."""
        return self._stream(Batch.of_one(prompt, schema, options, self._engine), options)

    async def choose(self, prompt: Prompt, labels: Iterable[str], **options: Any) -> dict[str, float]:
        """As `Wrapper.choose`."""
        choice = Choice(prompt, labels, options, self._engine)
        await self._engine.score(choice.probes, {})
        return choice.probabilities()

    async def _stream(self, batch: Batch, options: Options) -> AsyncGenerator[Update, None]:
        await self._weigh(batch, options)
        feed = Feed()
        feed.follow(batch.rows())
        async with aclosing(self._engine.run(batch.unfinished_rows(), options)) as steps:
            async for _ in steps:
                for update in feed.waiting():
                    yield update
        yield feed.last(batch.results()[0])

    async def _run(self, batch: Batch, options: Options) -> list[Result]:
        await self._weigh(batch, options)
        async with aclosing(self._engine.run(batch.unfinished_rows(), options)) as steps:
            async for _ in steps:
                pass
        return batch.results()

    async def _weigh(self, batch: Batch, options: Options) -> None:
        if batch.needs_weighing:
            for probes in batch.weigh(self._engine.randomness(options)):
                await self._engine.score(probes, options)
