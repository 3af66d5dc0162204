"""`lmfe-heal serve`."""

import ipaddress
import os
import signal
import socket
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from lmfe_heal.cli import models
from lmfe_heal.cli.terminal import report
from lmfe_heal.errors import UsageError

_MOST_PIXELS = 25_000_000
"""In one image. A small file can unpack to far more."""


def serve(
    model: models.ModelOption = None,
    engine: models.EngineOption = models.EngineName.transformers,
    images: Annotated[bool, typer.Option("--images", help="Load a vision model, on transformers.")] = False,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="Where to listen.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="0 picks a free one.")] = 8000,
    api_key: Annotated[
        str | None, typer.Option(metavar="KEY", envvar="LMFE_HEAL_API_KEY", help="What clients must send.")
    ] = None,
    served_model_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="What clients call the model, if not as --model does.")
    ] = None,
    batch_size: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many outputs are written together.")
    ] = 16,
    cache_tokens: Annotated[
        int,
        typer.Option(min=256, metavar="N", help="The largest cache that ExLlama or llama.cpp sets aside."),
    ] = models.LARGEST_CACHE,
    max_requests: Annotated[
        int, typer.Option(min=1, metavar="N", help="How many may run or wait. More get a 429.")
    ] = 64,
    max_tokens: Annotated[
        int, typer.Option(min=1, metavar="N", help="The most that a request may ask for. More gets a 400.")
    ] = 32_768,
    max_body_bytes: Annotated[
        int, typer.Option(min=1, metavar="N", help="The size of a request. More gets a 413.")
    ] = 4 << 20,
    special_tokens: Annotated[
        bool,
        typer.Option("--special-tokens", help="Read names such as <|fim_prefix|> in a completion's prompt."),
    ] = False,
) -> None:
    """Answer OpenAI's requests, with constraints and healing."""
    if find_spec("starlette") is None or find_spec("uvicorn") is None:
        raise UsageError("this needs the extra serve: pip install 'lmfe-heal[serve]'")
    if api_key is not None and not (api_key and all("!" <= character <= "~" for character in api_key)):
        raise UsageError("the API key must be ASCII with no spaces, and not empty")

    import uvicorn

    from lmfe_heal.serving.openai.app import application
    from lmfe_heal.serving.openai.served import ServedModel

    # Python's default would remember every warning, to show each once.
    warnings.simplefilter("always", UserWarning, append=True)
    if images and find_spec("PIL"):
        import PIL.Image

        PIL.Image.MAX_IMAGE_PIXELS = _MOST_PIXELS
    with _bound(host, port) as listener:
        engine = models.engine_for(model, engine)
        served = ServedModel(
            name=served_model_name or model or models.DEFAULT_MODEL,
            wrapper=models.load_async(model, engine, batch_size, cache_tokens, images),
            sampler_names=models.SAMPLER_NAMES.get(engine, {}),
            max_tokens=max_tokens,
            special_tokens=special_tokens,
        )
        app = application(served, api_key=api_key, max_requests=max_requests, max_body_bytes=max_body_bytes)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning", ws="none"))
        address, port = listener.getsockname()[:2]
        if api_key is None and not ipaddress.ip_address(address).is_loopback:
            report(f"warning: whoever reaches {address} can use the model; --api-key prevents that")
        with _on_sigterm(server.handle_exit):
            listener.listen()
            shown = f"[{address}]" if ":" in address else address
            report(f"serving {served.name} at http://{shown}:{port}/v1")
            server.run([listener])


@contextmanager
def _on_sigterm(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """uvicorn raises the signal again when the requests have finished, which must not end us as failed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    earlier = signal.signal(signal.SIGTERM, handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, earlier)


def _bound(host: str, port: int) -> socket.socket:
    """Before the model is loaded, so that a port in use is found at once."""
    try:
        family, kind, protocol, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, os.name == "posix")
        listener.bind(address)
    except OSError as error:
        raise UsageError(f"can't listen on {host}, port {port}: {error.strerror}") from None
    return listener
