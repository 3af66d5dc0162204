"""The routes, and a request's way to the model and back."""

import asyncio
import secrets
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from lmfe_heal.generation.result import Result
from lmfe_heal.serving.openai.bodies import Body, ChatBody, CompletionBody
from lmfe_heal.serving.openai.exchange import Exchange, together
from lmfe_heal.serving.openai.refusals import Refusal, refusal_of
from lmfe_heal.serving.openai.replies import Data, reply_to
from lmfe_heal.serving.openai.served import ServedModel, Stream

_PREPARING_THREADS = 8
"""Enough that a few costly schemas leave a thread to the other requests."""


def application(
    model: ServedModel, *, api_key: str | None, max_requests: int, max_body_bytes: int
) -> Starlette:
    server = _Server(model, api_key, max_requests, max_body_bytes)
    routes = [
        Route("/v1/chat/completions", partial(server.generate, ChatBody), methods=["POST"]),
        Route("/v1/completions", partial(server.generate, CompletionBody), methods=["POST"]),
        Route("/v1/models", server.models),
        Route("/v1/models/{name:path}", server.models),
        Route("/health", server.health),
    ]
    return Starlette(routes=routes, exception_handlers=dict.fromkeys((HTTPException, Refusal), _refuse))


class _Server:
    def __init__(self, model: ServedModel, api_key: str | None, max_requests: int, max_body: int) -> None:
        self._model, self._api_key = model, api_key
        self._max_requests, self._max_body = max_requests, max_body
        self._requests = 0
        self._started = int(time.time())
        self._preparing = ThreadPoolExecutor(_PREPARING_THREADS, "lmfe-heal request")

    async def health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok", "requests": self._requests})

    async def models(self, request: Request) -> Response:
        self._check_key(request)
        model = self._model
        card = {"id": model.name, "object": "model", "created": self._started, "owned_by": "lmfe-heal"}
        card["max_model_len"] = model.context_length
        if name := request.path_params.get("name"):
            model.check_name(name)
            return JSONResponse(card)
        return JSONResponse({"object": "list", "data": [card]})

    async def generate(self, body_type: type[Body], request: Request) -> ASGIApp:
        self._check_key(request)
        return partial(self._respond, body_type)

    async def _respond(self, body_type: type[Body], scope: Scope, receive: Receive, send: Send) -> None:
        exchange = Exchange(scope, receive, send)
        try:
            with self._place():  # It is free again before the client hears the end, and asks for another.
                data = await exchange.read(self._max_body)
                whole = await exchange.unless_left(self._answer(body_type, data, exchange))
            await exchange.finish(whole)
        except ClientDisconnect:
            pass
        except Exception as error:
            await exchange.refuse(refusal_of(error))

    async def _answer(self, body_type: type[Body], data: bytes, exchange: Exchange) -> Data | None:
        """The whole reply, unless it was streamed."""

        def prepare() -> tuple[Body, list[Stream]]:
            body = body_type.read(data)
            return body, self._model.streams(body)

        body, streams = await asyncio.wrap_future(self._preparing.submit(prepare))
        reply = reply_to(body, self._model.name)

        async def follow(index: int, stream: Stream) -> Result:
            async with aclosing(stream):
                async for update in stream:
                    if body.stream:
                        await exchange.send_events(reply.chunks(index, update))
            assert update.result is not None
            return update.result

        results = await together(follow(index, stream) for index, stream in enumerate(streams))
        if not body.stream:
            return reply.whole(results)
        await exchange.send_events(reply.last_chunks(results))
        return None

    def _check_key(self, request: Request) -> None:
        if self._api_key is None:
            return
        scheme, _, key = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not secrets.compare_digest(key.encode(), self._api_key.encode()):
            raise Refusal("the API key is wrong or missing", status=401, code="invalid_api_key")

    @contextmanager
    def _place(self) -> Iterator[None]:
        if self._requests >= self._max_requests:
            reason = f"{self._requests} requests are running or waiting; try again soon"
            raise Refusal(reason, status=429, code="rate_limit_exceeded")
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1


async def _refuse(request: Request, error: Exception) -> Response:
    return refusal_of(error).response()
