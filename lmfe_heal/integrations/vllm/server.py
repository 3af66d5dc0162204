"""`wrap` for a server's URL. It needs neither vLLM nor torch."""

import os
from collections.abc import Generator, Sequence
from contextlib import closing, nullcontext, suppress
from functools import partial
from itertools import islice
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from lmfe_heal.chat.template import ChatTemplate, TemplateChat
from lmfe_heal.errors import Error, GenerationError, TokenError, UsageError, VocabularyError
from lmfe_heal.integrations.vllm.engine import Order, Reply, VllmEngine, refusal
from lmfe_heal.serving.connection import Connection
from lmfe_heal.serving.errors import PassingError, ServerError
from lmfe_heal.vocabulary import Vocabulary, sources

_REFUSED = (400, 413, 422)
_NEUTRAL = {
    **{"temperature": 1.0, "top_k": 0, "top_p": 1.0, "min_p": 0.0},
    **{"repetition_penalty": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0},
}
"""The defaults offline. What a request leaves out, a server takes from the model's generation_config.json."""


class _ModelCard(BaseModel):
    id: str
    root: str | None = None
    parent: str | None = None
    """The model that a LoRA adapter goes on."""
    max_model_len: int | None = None


class _ModelList(BaseModel):
    data: list[_ModelCard]


class _Logprobs(BaseModel):
    top_logprobs: list[dict[str, float]]


class _CompletionChoice(BaseModel):
    token_ids: list[int]
    logprobs: _Logprobs | None = None
    finish_reason: str | None = None
    stop_reason: int | str | None = None

    def reply(self) -> Reply:
        logprobs = [
            {int(name.removeprefix("token_id:")): value for name, value in step.items()}
            for step in (self.logprobs.top_logprobs if self.logprobs else ())
        ]
        return Reply(self.token_ids, logprobs, self.finish_reason, self.stop_reason)


class _Chunk(BaseModel):
    choices: list[_CompletionChoice]


class ServerEngine(TemplateChat, VllmEngine):
    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        tokenizer: str | os.PathLike[str] | None = None,
        api_key: str | None = None,
        concurrency: int = 32,
        timeout: float = 300,
        retries: int = 4,
    ) -> None:
        self._connection = Connection(
            url,
            engine_name="vLLM",
            api_key=api_key,
            concurrency=concurrency,
            timeout=timeout,
            retries=retries,
        )
        self._concurrency = concurrency
        self.turn = nullcontext()  # Calls from several threads run together.
        self.model, base = self._find(model)
        if base.max_model_len is None:
            raise self._connection.misfit("it does not give the model's max_model_len")
        self.context_length = base.max_model_len
        self._source = tokenizer or base.root or base.id
        try:
            self.vocabulary = Vocabulary.load(self._source)
        except VocabularyError as error:
            if tokenizer:
                raise
            raise VocabularyError(
                f"name the tokenizer, as the server's can't be loaded here: {error}"
            ) from error
        self.start_token_id = self.vocabulary.eos_token_ids[0]  # Only for a tokenizer that adds none.

    def _load_template(self) -> ChatTemplate:
        from huggingface_hub import snapshot_download

        if path := sources.local_path(self._source):
            return ChatTemplate(path if path.is_dir() else path.parent)
        names = ["*.jinja", "chat_template.json", "special_tokens_map.json", "tokenizer_config.json"]
        try:
            folder = snapshot_download(str(self._source), allow_patterns=names)
        except Exception as error:  # Which errors it raises depends on its HTTP library.
            raise UsageError(f"the hub did not give the chat template of {self._source}: {error}") from error
        return ChatTemplate(Path(folder))

    def _find(self, name: str | None) -> tuple[str, _ModelCard]:
        """The model's name, and the model whose tokenizer and context it has."""
        connection = self._connection
        try:
            listed = _ModelList.model_validate(connection.retrying(partial(connection.get, "models"))).data
        except ValidationError:
            raise connection.misfit("it has no list of models") from None
        models = {model.id: model for model in listed}
        model = models.get(name) if name else next(iter(listed), None)
        if model is None:
            raise UsageError(f"the server has no model {name!r}; it has {', '.join(models) or 'none'}")
        return model.id, models.get(model.parent or "", model)

    def _send(self, orders: Sequence[Order]) -> Generator[None, None, None]:
        if len(orders) < 2:
            yield from map(self._complete, orders)
            return
        try:
            # Its threads are daemons, so an interrupt does not wait for a silent server.
            with ThreadPool(min(self._concurrency, len(orders))) as pool:
                yield from pool.imap_unordered(self._complete, orders)
        finally:
            for order in orders:
                if not order.row.is_finished:
                    order.row.fail(GenerationError("the call was interrupted"))

    def _complete(self, order: Order) -> None:
        try:
            self._connection.retrying(partial(self._try, order))
        except TokenError as error:
            reason = f"broke the constraint, so lmfe-heal is not installed where vLLM runs: {error}"
            order.row.fail(ServerError(reason, url=self._connection.url))
        except ServerError as error:
            order.row.fail(refusal(str(error)) if error.status in _REFUSED else error)
        except Error as error:
            order.row.fail(error)

    def _try(self, order: Order) -> None:
        """A later try goes on from what the earlier ones wrote, so a stream never takes back a word."""
        if order.row.is_finished:
            return
        body: dict[str, Any] = {
            "model": self.model,
            "prompt": order.row.ids,
            "vllm_xargs": order.arguments(),
            **_NEUTRAL,
            **order.settings(),
            **dict.fromkeys(("stream", "return_token_ids", "return_tokens_as_token_ids"), True),
        }
        with closing(self._connection.events("completions", body)) as events:
            for event in events:
                try:
                    replies = [choice.reply() for choice in _Chunk.model_validate(event).choices]
                except ValueError:
                    raise self._connection.misfit(event) from None
                for reply in replies:
                    if reply.finish_reason == "abort":  # As when the server shuts down.
                        reply = reply._replace(finish_reason=None)
                    order.take(reply)
                if order.row.is_finished:
                    # Most often only the end token is left. Reading to the end keeps the connection.
                    with suppress(ServerError):
                        list(islice(events, 0 if order.row.finish_reason == "error" else 2))
                    return
        raise PassingError("broke off its reply", url=self._connection.url)
