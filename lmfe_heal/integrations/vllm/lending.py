"""Parsers that are code, for an offline `LLM`.

Its owner hands one to the workers over vLLM's control channel, and requests name it by a random key. Nothing
in a request is ever unpickled, and a server's table stays empty.
"""

import pickle
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.recognizer import Recognizer
from lmfe_heal.serving.parser_cache import lent_parsers

WORKER_METHOD = "lmfe_heal_keep_parser"


@contextmanager
def lend(parser: Recognizer, llm: Any) -> Iterator[str]:
    import cloudpickle  # vLLM's own dependency. It also takes a class that a script or a function defines.

    key = secrets.token_hex(16)
    try:
        llm.collective_rpc(WORKER_METHOD, args=(key, cloudpickle.dumps(parser)))
    except Exception as error:
        raise UsageError(f"the parser can't be copied to the plug-in in vLLM's workers: {error}") from error
    try:
        lent_parsers[key] = parser  # For admission, which runs here.
        yield key
    finally:
        lent_parsers.pop(key, None)
        llm.collective_rpc(WORKER_METHOD, args=(key, None))


def keep_parser(worker: Any, key: str, pickled: bytes | None) -> None:
    """Runs in each worker. The HTTP route to such methods, in vLLM's development mode, can't carry bytes."""
    if pickled is None:
        lent_parsers.pop(key, None)
    else:
        lent_parsers[key] = pickle.loads(pickled)
