"""Parsers that are code, for an offline `LLM`.

Its owner hands one to the workers over vLLM's control channel, and requests name it by a random key. Nothing
in a request is ever unpickled, and a server's table stays empty.
"""

from __future__ import annotations

import pickle
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lmfe_heal.errors import UsageError
from lmfe_heal.parsers.protocol import Parser

WORKER_METHOD = "lmfe_heal_keep_parser"

_lent: dict[str, Parser] = {}


@contextmanager
def lend(parser: Parser, llm: Any) -> Iterator[str]:
    import cloudpickle  # vLLM's own dependency. It also takes a class that a script or a function defines.

    key = secrets.token_hex(16)
    try:
        llm.collective_rpc(WORKER_METHOD, args=(key, cloudpickle.dumps(parser)))
    except Exception as error:
        raise UsageError(f"the parser can't be copied to the plug-in in vLLM's workers: {error}") from error
    try:
        _lent[key] = parser  # For admission, which runs here.
        yield key
    finally:
        _lent.pop(key, None)
        llm.collective_rpc(WORKER_METHOD, args=(key, None))


def keep_parser(worker: Any, key: str, pickled: bytes | None) -> None:
    """Runs in each worker. The HTTP route to such methods, in vLLM's development mode, can't carry bytes."""
    if pickled is None:
        _lent.pop(key, None)
    else:
        _lent[key] = pickle.loads(pickled)


def borrow(key: str) -> Parser:
    if key not in _lent:
        raise UsageError("no parser was lent under this key; only wrap() on an offline LLM lends them")
    return _lent[key]
