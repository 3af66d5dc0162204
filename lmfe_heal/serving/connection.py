"""HTTP to one server that speaks OpenAI's protocol, with time-outs and retries."""

import json
import weakref
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import httpx2
import tenacity

from lmfe_heal.errors import UsageError
from lmfe_heal.serving.errors import PassingError, ServerError

T = TypeVar("T")

_TRY_LATER = (408, 429, 500, 502, 503, 504)
_LONGEST_PAUSE = 60
_LARGEST_EVENT = 1 << 28
"""A trace has the whole vocabulary's logprobs for each token."""
_backoff = tenacity.wait_exponential(multiplier=0.5, max=_LONGEST_PAUSE) + tenacity.wait_random(0, 0.5)


class Connection:
    def __init__(
        self,
        url: str,
        *,
        engine_name: str,
        api_key: str | None,
        concurrency: int,
        timeout: float,
        retries: int,
    ) -> None:
        if concurrency < 1 or retries < 0 or not timeout > 0:
            raise UsageError("concurrency and timeout must be positive, and retries zero or more")
        key = (api_key or "").strip()
        if not (key.isascii() and key.isprintable()):
            raise UsageError("the API key has a character that no HTTP header may hold")
        base = _base_url(url)
        self.url = str(base.copy_with(userinfo=b""))
        self._engine_name = engine_name
        self._timeout, self._retries = timeout, retries
        self._client = httpx2.Client(
            base_url=base,
            headers={"Authorization": f"Bearer {key}"} if key else {},
            timeout=httpx2.Timeout(timeout, pool=None),
            limits=httpx2.Limits(max_connections=concurrency),
        )
        weakref.finalize(self, self._client.close)

    def retrying(self, attempt: Callable[[], T]) -> T:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(PassingError),
            stop=tenacity.stop_after_attempt(self._retries + 1),
            wait=_pause,
            reraise=True,
        )(attempt)

    def get(self, path: str) -> Any:
        with self._response("GET", path) as response:
            return self._parsed(response.read())

    def post(self, path: str, body: dict[str, Any]) -> Any:
        with self._response("POST", path, json.dumps(body)) as response:
            return self._parsed(response.read())

    def events(self, path: str, body: dict[str, Any]) -> Generator[Any, None, None]:
        """Closing this closes the connection, on which the server drops the request."""
        with self._response("POST", path, json.dumps(body)) as response:
            for event in httpx2.EventSource(response, _LARGEST_EVENT):
                if event.data == "[DONE]":
                    continue
                data = self._parsed(event.data)
                if "error" in data:
                    code = data["error"].get("code") if isinstance(data["error"], dict) else None
                    raise self._failure(code if isinstance(code, int) else 500, event.data)
                yield data

    def misfit(self, detail: object) -> ServerError:
        return ServerError(f"does not answer as {self._engine_name} does: {detail!s:.200}", url=self.url)

    @contextmanager
    def _response(self, method: str, path: str, body: str | None = None) -> Iterator[httpx2.Response]:
        headers = {} if body is None else {"Content-Type": "application/json"}
        try:
            with self._client.stream(method, path, content=body, headers=headers) as response:
                if not response.is_success:
                    response.read()
                    retry_after = response.headers.get("Retry-After")
                    raise self._failure(response.status_code, response.text, retry_after)
                yield response
        except httpx2.SSEError as error:
            raise self.misfit(error) from error
        except httpx2.TimeoutException as error:
            raise PassingError(f"was silent for {self._timeout:g} seconds", url=self.url) from error
        except httpx2.RequestError as error:
            raise PassingError(f"can't be reached: {error}", url=self.url) from error

    def _parsed(self, text: str | bytes) -> dict[str, Any]:
        try:
            return dict(json.loads(text))
        except (ValueError, TypeError):
            raise self.misfit(repr(text)) from None

    def _failure(self, status: int, body: str, retry_after: str | None = None) -> ServerError:
        try:
            message = json.loads(body)["error"]["message"]
        except (ValueError, LookupError, TypeError):
            message = " ".join(body.split())[:200]
        hint = "; check the API key" if status in (401, 403) else ""
        reason = f"answered {status}: {message}{hint}"
        if status not in _TRY_LATER:
            return ServerError(reason, url=self.url, status=status)
        error = PassingError(reason, url=self.url, status=status)
        if retry_after and retry_after.isdecimal():
            error.pause = min(float(retry_after), _LONGEST_PAUSE)
        return error


def _pause(state: tenacity.RetryCallState) -> float:
    error = state.outcome and state.outcome.exception()
    return max(_backoff(state), error.pause if isinstance(error, PassingError) else 0)


def _base_url(text: str) -> httpx2.URL:
    """With or without the /v1 that an OpenAI client takes."""
    wrong = UsageError(f"a server's URL looks like http://HOST:PORT, not {text!r:.80}")
    try:
        url = httpx2.URL(text.strip())
    except httpx2.InvalidURL:
        raise wrong from None
    if url.scheme not in ("http", "https") or not url.host:
        raise wrong
    return url.copy_with(path=url.path.rstrip("/").removesuffix("/v1") + "/v1")
