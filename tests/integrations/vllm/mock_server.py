"""A stand-in for vLLM's server on loopback, with the plug-in's own masks. It fails as a test wishes."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np

from lmfe_heal import Error, apply_bitmask
from lmfe_heal.masking.store import word_count
from lmfe_heal.serving.arguments import FAULT, Arguments, ours
from lmfe_heal.serving.constraints import Constraints
from lmfe_heal.serving.follower import Follower
from tests.support.sources import SMOLLM2


class Server(ThreadingHTTPServer):
    """`mishap(body)` gives None, an HTTP status, "silence", "cut", "abort", "error event" or "html"."""

    request_queue_size = 64

    def __init__(self, vocabulary, predict):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.constraints, self.predict = Constraints(vocabulary, len(vocabulary)), predict
        self.models = [{"id": "smol", "root": SMOLLM2, "max_model_len": 1024}]
        self.api_key, self.has_plugin, self.mishap = None, True, lambda body: None
        self.bodies, self.closing = [], threading.Event()

    def choices(self, body):
        vocabulary, output = self.constraints.vocabulary, []
        is_masked = self.has_plugin and ours(body["vllm_xargs"])
        follower = Follower(lambda: self.constraints, body["vllm_xargs"]) if is_masked else None
        bitmask = np.empty((1, word_count(vocabulary)), np.int32)
        while True:
            logits = self.predict((*body["prompt"], *output)).copy()
            best = np.argsort(-logits, kind="stable")[: body["logprobs"]] if "logprobs" in body else []
            logprobs = {"top_logprobs": [{f"token_id:{token}": float(logits[token]) for token in best}]}
            if follower:
                follower.catch_up(len(output), output[-1:])
                follower.fill(bitmask, [])
                apply_bitmask(logits, bitmask[0])
            output.append(int(logits.argmax()))
            choice = {"token_ids": output[-1:], "logprobs": logprobs if len(best) else None}
            if not logits.max() > -np.inf:
                choice |= {"finish_reason": "stop", "stop_reason": FAULT}
            elif output[-1] in vocabulary.eos_token_ids:
                choice["finish_reason"] = "stop"
            elif len(output) == body["max_tokens"]:
                choice["finish_reason"] = "length"
            yield choice
            if "finish_reason" in choice:
                return


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        if self.is_authorised():
            self.answer(200 if self.path == "/v1/models" else 404, {"data": self.server.models})

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if not self.is_authorised():
            return
        server.bodies.append(body)
        mishap = server.mishap(body)
        try:
            if server.has_plugin and ours(body["vllm_xargs"]):
                server.constraints.matcher(Arguments.read(body["vllm_xargs"]))
        except Error as error:
            return self.answer(400, {"error": {"message": str(error)}})
        if isinstance(mishap, int):
            self.answer(mishap, {"error": {"message": "as the test wished"}})
        elif mishap == "html":
            self.answer(200, "<html>", "text/html")
        elif mishap == "silence":
            server.closing.wait()
        else:
            with suppress(ConnectionError):
                self.stream(body, mishap)

    def stream(self, body, mishap):
        self.answer(200, None, "text/event-stream")
        for count, choice in enumerate(self.server.choices(body)):
            if mishap and count == 2:
                if mishap == "abort":
                    self.event({"choices": [{"token_ids": [], "finish_reason": "abort"}]})
                elif mishap == "error event":
                    self.event({"error": {"message": "the engine died", "code": 500}})
                return
            self.event({"choices": [choice]})
        self.wfile.write(b"data: [DONE]\n\n")

    def is_authorised(self):
        key = self.server.api_key
        if key is None or self.headers["Authorization"] == f"Bearer {key}":
            return True
        self.answer(401, {"error": "Unauthorized"})
        return False

    def answer(self, status, data, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        if status == 429:
            self.send_header("Retry-After", "7")
        self.end_headers()
        if data is not None:
            self.wfile.write(json.dumps(data).encode())

    def event(self, data):
        self.wfile.write(f"data: {json.dumps(data)}\n\n".encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving(vocabulary, predict):
    with Server(vocabulary, predict) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
