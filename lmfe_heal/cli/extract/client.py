"""Finds out which kind of server is at a URL, and talks to `lmfe-heal serve`."""

from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from lmfe_heal.cli.extract.extraction import BatchGenerator
from lmfe_heal.errors import GenerationError, UsageError
from lmfe_heal.generation import Result
from lmfe_heal.generation.fields import Field, Fields, defaults_in
from lmfe_heal.generation.wrapper import engine_of
from lmfe_heal.integrations.vllm import wrap
from lmfe_heal.lazy import cached_property
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.serving.connection import Connection
from lmfe_heal.serving.descriptions import describe
from lmfe_heal.serving.errors import ServerError

_REFUSED = (400, 413)


class _Outcome(BaseModel):
    text: str
    finish_reason: Literal["stop", "closed", "length"]
    fields: dict[str, Field] = {}
    reasoning: str | None = None


def connect_to(
    url: str, model: str | None, *, tokenizer: str | None = None, **options: Any
) -> tuple[BatchGenerator, str]:
    connection = Connection(url, engine_name="lmfe-heal serve", **options)
    listed = connection.retrying(partial(connection.get, "models")).get("data")
    card = listed[0] if listed and isinstance(listed, list) else None
    if not isinstance(card, dict) or card.get("owned_by") != "lmfe-heal":
        wrapper = wrap(url, model=model, tokenizer=tokenizer, **options)
        server: Any = engine_of(wrapper)
        return wrapper, server.model
    if tokenizer is not None:
        raise UsageError("--tokenizer is for a vLLM server; lmfe-heal serve uses its own")
    if model not in (None, name := str(card.get("id"))):
        raise UsageError(f"the server has no model {model!r}; it has {name}")
    return _Client(connection, name), name


class _Client:
    """The server heals and masks. Values are built here, so a type's validators never leave this machine."""

    def __init__(self, connection: Connection, model: str) -> None:
        self._connection, self._model = connection, model

    def generate_batch(self, prompts: Iterable[Any], schema: Any = None, **options: Any) -> list[Result]:
        shared = {"model": self._model, "structured_outputs": {"parser": describe(schema)}}
        results: list[Result] = []
        for index, prompt in enumerate(prompts):
            own = {name: each[index] if isinstance(each, list) else each for name, each in options.items()}
            try:
                results.append(_ServedResult(self._ask(prompt, shared | own), schema))
            except ServerError as error:
                fault = GenerationError(str(error)) if error.status in _REFUSED else error
                results.append(Result(finish_reason="error", _obstacle=fault))
        return results

    def _ask(self, prompt: Any, body: dict[str, Any]) -> _Outcome:
        if isinstance(prompt, str):
            path, body = "completions", body | {"prompt": prompt, "special_tokens": False}
        else:
            chat = {"messages": prompt, "continue_final_message": prompt[-1]["role"] == "assistant"}
            path, body = "chat/completions", body | chat
        reply = self._connection.retrying(partial(self._connection.post, path, body))
        try:
            choice = reply["choices"][0]
            return _Outcome(
                **choice["lmfe_heal"], reasoning=choice.get("message", {}).get("reasoning_content")
            )
        except (AttributeError, LookupError, TypeError, ValidationError):
            raise self._connection.misfit(reply) from None


class _ServedResult(Result):
    """What only the server saw is taken from its reply."""

    def __init__(self, outcome: _Outcome, parser: Recognizer) -> None:
        super().__init__(text=outcome.text, finish_reason=outcome.finish_reason, _parser=parser)
        self._outcome = outcome

    @cached_property
    def fields(self) -> Fields:
        return Fields(self._outcome.fields | defaults_in(self.value, self._parser, self.text))

    @property
    def reasoning(self) -> str | None:
        return self._outcome.reasoning or super().reasoning
