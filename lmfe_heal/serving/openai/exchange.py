"""One request and its reply on the wire, where a client may be slow or may leave."""

import asyncio
import json
from collections.abc import Awaitable, Coroutine, Iterable
from typing import Any, TypeVar

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from lmfe_heal.serving.openai.refusals import Refusal

T = TypeVar("T")

PATIENCE = 60.0
"""How many seconds a client may take to send its body, or leave a stream unread."""

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),  # Or nginx would hold the chunks back.
]


class Exchange:
    """Raises `ClientDisconnect` wherever the client turns out to be gone."""

    def __init__(self, scope: Scope, receive: Receive, send: Send) -> None:
        self.request = Request(scope, receive)
        self._send = send
        self._is_streaming = False

    async def read(self, most_bytes: int) -> bytes:
        try:
            return await asyncio.wait_for(self._read(most_bytes), PATIENCE)
        except asyncio.TimeoutError:
            raise Refusal(f"the body did not arrive in {PATIENCE:g} seconds", status=408) from None

    async def unless_left(self, work: Coroutine[Any, Any, T]) -> T:
        """After the body, all that can be received is the news that the client has left."""
        task, leaving = asyncio.create_task(work), asyncio.ensure_future(self.request.receive())
        try:
            await asyncio.wait([task, leaving], return_when=asyncio.FIRST_COMPLETED)
            if not task.done() or task.cancelled():
                raise ClientDisconnect
            return task.result()
        finally:
            await _cancel([task, leaving])

    async def send_events(self, events: list[Any]) -> None:
        """The status goes with the first, so that a fault before it still gets its own."""
        if events:
            await self._write("".join(f"data: {json.dumps(event)}\n\n" for event in events))

    async def finish(self, data: Any) -> None:
        """With the whole reply, or with None after a stream's events."""
        if data is None:
            await self._write("data: [DONE]\n\n", is_last=True)
        else:
            await self._respond(JSONResponse(data))

    async def refuse(self, refusal: Refusal) -> None:
        if self._is_streaming:
            await self.send_events([refusal.body()])
            await self.finish(None)
        else:
            await self._respond(refusal.response())

    async def _read(self, most_bytes: int) -> bytes:
        too_large = f"a request may have {most_bytes} bytes at most"
        if int(self.request.headers.get("Content-Length", 0)) > most_bytes:
            raise Refusal(too_large, status=413)
        data = bytearray()
        async for chunk in self.request.stream():
            data += chunk
            if len(data) > most_bytes:
                raise Refusal(too_large, status=413)
        return bytes(data)

    async def _respond(self, response: Response) -> None:
        await response(self.request.scope, self.request.receive, self._send)

    async def _write(self, text: str, *, is_last: bool = False) -> None:
        if not self._is_streaming:
            self._is_streaming = True
            await self._send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        message = {"type": "http.response.body", "body": text.encode(), "more_body": not is_last}
        task = asyncio.current_task()
        assert task is not None
        # `wait_for` would make a task for each token.
        timer = task.get_loop().call_later(PATIENCE, task.cancel)
        try:
            await self._send(message)
        finally:
            timer.cancel()


async def together(works: Iterable[Awaitable[T]]) -> list[T]:
    """As `asyncio.gather`, but the first fault stops the others."""
    tasks = [asyncio.ensure_future(work) for work in works]
    try:
        return await asyncio.gather(*tasks)
    finally:
        await _cancel(tasks)


async def _cancel(tasks: Iterable[asyncio.Future[Any]]) -> None:
    await asyncio.gather(*(task for task in tasks if task.cancel()), return_exceptions=True)
