"""Faults in OpenAI's form."""

import json
import logging
from typing import Any

from pydantic import ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response

from lmfe_heal.errors import Error, GenerationError, LimitError, TokenError

_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}
_LONGEST_MESSAGE = 2000


class Refusal(Exception):
    """`param` is the request's field that is at fault."""

    def __init__(
        self, message: str, *, status: int = 400, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message if param is None else f"{param}: {message}")
        self.status, self.param, self.code = status, param, code

    def response(self) -> Response:
        # The message may quote any text, so it goes as ASCII.
        return Response(json.dumps(self.body()), self.status, _HEADERS.get(self.status), "application/json")

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        message = str(self)[:_LONGEST_MESSAGE]
        return {"error": {"message": message, "type": kind, "param": self.param, "code": self.code}}


def refusal_of(error: Exception) -> Refusal:
    """A fault that is not the request's is logged too."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.detail, status=error.status_code)
    if isinstance(error, LimitError) and error.limit == "context_length":
        return Refusal(str(error), code="context_length_exceeded")
    # Of all that can go wrong in the engine, a request can cause only a stop in the middle of a constraint.
    is_the_engines = isinstance(error, GenerationError) and error.setting != "stop conditions"
    if isinstance(error, Error) and not (is_the_engines or isinstance(error, TokenError)):
        return Refusal(str(error))
    logging.getLogger("uvicorn.error").error("A request failed", exc_info=error)
    return Refusal(f"the server failed: {type(error).__name__}: {error}", status=500)


def invalid_body(error: ValidationError) -> Refusal:
    # Of the branches of a union, the one that went deepest is most likely the one that was meant.
    fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
    # pydantic puts the names of those branches, such as `list[str]`, among the keys.
    keys = [str(key) for key in fault["loc"] if not any(sign in str(key) for sign in "[-")]
    path = ".".join(key for key in keys if key not in ("str", "int"))[:200]
    if fault["type"] == "extra_forbidden":
        return Refusal("this server does not support the field", param=path, code="unsupported_parameter")
    return Refusal(fault["msg"].removeprefix("Value error, "), param=path or None)
