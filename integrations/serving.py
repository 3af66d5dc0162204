"""For tests and benchmarks: `lmfe-heal serve` on loopback, on a thread of this process."""

import contextlib
import socket
import threading

import numpy as np
import uvicorn

from integrations.predictors import spell
from lmfe_heal.serving.openai.app import application
from lmfe_heal.serving.openai.served import ServedModel

NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


@contextlib.contextmanager
def running(wrapper, *, sampler_names=None, max_tokens=4096, special_tokens=False, **bounds):
    """Gives the URL, which ends in /v1. `wrapper` is an async one."""
    bounds = {"api_key": None, "max_requests": 64, "max_body_bytes": 4 << 20} | bounds
    model = ServedModel(name=NAME, wrapper=wrapper, sampler_names=sampler_names or {}, max_tokens=max_tokens)
    model.special_tokens = special_tokens
    server = uvicorn.Server(uvicorn.Config(application(model, **bounds), log_config=None, ws="none"))
    # With the protocol named, asyncio turns off Nagle's algorithm.
    with socket.socket(proto=socket.IPPROTO_TCP) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.listen()
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()


class Obedient:
    """A model for tests. On a new line it writes what its prompt has between « and », but for three words.

    After its first token FAULT makes it raise, and NAN gives no number. ENDLESS makes it write until stopped.
    """

    def __init__(self, vocabulary):
        self.vocabulary = vocabulary
        self.closers = 4 * np.isin(np.array(vocabulary.pieces, object), [b'"', b"}", b"]"]).astype(np.float32)
        self.steps = 0

    def __call__(self, context):
        self.steps += 1
        before, _, written = spell(self.vocabulary, context).rpartition("»".encode())
        wanted, written = before.rpartition("«".encode())[2], written.rpartition(b"assistant")[2]
        if not written:  # Healing has taken back the line's end.
            wanted = b"\n"
        written = written.removeprefix(b"\n")
        logits = self.closers.copy()
        if wanted == b"FAULT" and written:
            raise RuntimeError("the scripted fault")
        if wanted == b"NAN" and written:
            return logits * np.nan
        rest = b" on" if wanted == b"ENDLESS" else wanted[len(written) :] * wanted.startswith(written)
        logits[self.vocabulary.eos_token_ids[0]] = 30
        for rank, token in enumerate(self.vocabulary._tree.prefixes_of(rest), 1):
            logits[token] = 60 + 20 * rank
        return logits
