"""`wrap`, which imports only what its kind of engine needs."""

from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.generation.wrapper import Wrapper


def wrap(llm: Any, **options: Any) -> Wrapper:
    """Gives a `vllm.LLM`, or the server at a URL, `generate`, `generate_batch` and `stream`.

    These are for a server:

    - `model`: which of its models to use. By default the first that it lists.
    - `tokenizer`: a hub id or a folder. By default the place that the server loaded the model from.
    - `api_key`: sent as a bearer token.
    - `concurrency=32`: the most requests in flight, over all threads.
    - `timeout=300`: how many seconds the server may stay silent.
    - `retries=4`: how often a request that timed out, was cut off or met a busy server is sent again.
    """
    if isinstance(llm, str):
        try:
            from lmfe_heal.integrations.vllm.server import ServerEngine
        except ModuleNotFoundError as error:
            raise UsageError(f"a server needs {error.name}: install lmfe-heal[vllm-client]") from error
        return Wrapper(ServerEngine(llm, **options))
    if not hasattr(llm, "llm_engine"):
        raise UsageError(f"wrap needs a vllm.LLM or a server's URL, not {type(llm).__name__}")
    if options:
        raise UsageError(f"{', '.join(options)}: these options are for a server, and an LLM has its own")
    from lmfe_heal.integrations.vllm.offline import OfflineEngine

    return Wrapper(OfflineEngine(llm))
