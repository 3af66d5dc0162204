"""What `wrap` returns, for every engine."""

from __future__ import annotations

import threading
from collections.abc import Iterable
from contextlib import aclosing, closing
from typing import Any

from lmfe_heal.generation.engine import AsyncEngine, Engine
from lmfe_heal.generation.request import Batch, Prompt, Request, parser_for
from lmfe_heal.generation.result import Result


class Wrapper:
    """Heals prompts and constrains outputs on one engine. Calls from several threads take turns."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._turn = threading.Lock()

    def generate(
        self,
        prompt: Prompt,
        schema: Any = None,
        *,
        max_tokens: int = 1024,
        heal: str | int = "auto",
        prefill: str = "auto",
        special_tokens: bool = False,
        **options: Any,
    ) -> Result:
        """Continues text, token ids or chat messages. A fault raises.

        `schema` is a JSON schema, a type, a compiled `re` pattern or a parser; with none, this only heals.
        `max_tokens` does not count the end token. `special_tokens=True` reads the names of special tokens
        in a text prompt. Other options go to the engine.
        """
        [result] = self.generate_batch(
            [prompt],
            schema,
            max_tokens=max_tokens,
            heal=heal,
            prefill=prefill,
            special_tokens=special_tokens,
            **options,
        )
        return _unless_failed(result)

    def generate_batch(
        self,
        prompts: Iterable[Prompt],
        schema: Any = None,
        *,
        max_tokens: int = 1024,
        heal: str | int = "auto",
        prefill: str = "auto",
        special_tokens: bool = False,
        **options: Any,
    ) -> list[Result]:
        """As `generate`, with a result for each prompt. A row's fault is in its `error`."""
        request = Request(parser_for(schema), max_tokens, heal, prefill, special_tokens)
        batch = Batch(prompts, request, self._engine)
        with self._turn:
            if heal == "exact":
                for probes in batch.weigh(self._engine.randomness(options)):
                    self._engine.score(probes, options)
            with closing(self._engine.run(batch.unfinished_rows(), options)) as steps:
                for _ in steps:
                    pass
        return batch.results()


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
        special_tokens: bool = False,
        **options: Any,
    ) -> Result:
        """As `Wrapper.generate`."""
        [result] = await self.generate_batch(
            [prompt],
            schema,
            max_tokens=max_tokens,
            heal=heal,
            prefill=prefill,
            special_tokens=special_tokens,
            **options,
        )
        return _unless_failed(result)

    async def generate_batch(
        self,
        prompts: Iterable[Prompt],
        schema: Any = None,
        *,
        max_tokens: int = 1024,
        heal: str | int = "auto",
        prefill: str = "auto",
        special_tokens: bool = False,
        **options: Any,
    ) -> list[Result]:
        """As `Wrapper.generate_batch`."""
        request = Request(parser_for(schema), max_tokens, heal, prefill, special_tokens)
        batch = Batch(prompts, request, self._engine)
        if heal == "exact":
            for probes in batch.weigh(self._engine.randomness(options)):
                await self._engine.score(probes, options)
        async with aclosing(self._engine.run(batch.unfinished_rows(), options)) as steps:
            async for _ in steps:
                pass
        return batch.results()


def _unless_failed(result: Result) -> Result:
    if result.error is not None:
        raise result.error
    return result
