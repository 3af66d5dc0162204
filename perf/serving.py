"""`lmfe-heal serve` in a process of its own, under real clients: python -m perf.serving throughput|soak."""

import argparse
import asyncio
import json
import random
import re
import statistics
import subprocess
import sys
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from mmap import PAGESIZE
from pathlib import Path
from typing import Any

import httpx2
import jsonschema
import openai

from lmfe_heal import JsonSchemaParser
from lmfe_heal.cli import main as command
from lmfe_heal.cli import models
from perf.tables import markdown

CLIENTS = 16
_PEOPLE = ("Ada Lovelace", "Alan Turing", "Grace Hopper", "Kurt Gödel", "Emmy Noether", "Claude Shannon")
_FACTS = {"name": {"type": "string"}, "born": {"type": "integer"}, "known_for": {"type": "string"}}
_PERSON = {"type": "object", "properties": _FACTS, "required": list(_FACTS), "additionalProperties": False}


@contextmanager
def _server(*program: str) -> Iterator[tuple[str, int]]:
    """Its URL and its process's id. It must end well on SIGTERM."""
    with subprocess.Popen([sys.executable, "-m", *program], stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        try:
            url = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+/v1$", line)))
            threading.Thread(target=process.stderr.read, daemon=True).start()  # A full pipe would stop it.
            yield url, process.pid
        finally:
            process.terminate()
            status = process.wait(60)
    if status:
        sys.exit(f"the server ended with status {status}")


async def _by_clients(ask: Any, count: int) -> None:
    """Each client sends its next request when it has the reply to its last."""
    numbers = iter(range(count))

    async def client() -> None:
        for number in numbers:
            await ask(number)

    await asyncio.gather(*(client() for _ in range(CLIENTS)))


def throughput(model: str, engine: str, count: int, max_tokens: int, stream: bool, rounds: int) -> None:
    """Both sides are greedy, and take turns. In the first round both are cold."""
    chats = [
        [{"role": "system", "content": f"Record {number}."}, {"role": "user", "content": f"Who was {name}?"}]
        for number in range(count)
        for name in [_PEOPLE[number % len(_PEOPLE)]]
    ]
    settings = {"max_tokens": max_tokens, "temperature": 0}
    served: dict[int, tuple[str, int]] = {}

    async def load(url: str) -> float:
        async def ask(number: int) -> None:
            reply = await create(model=model, messages=chats[number], **request)
            if stream:
                *chunks, last = [chunk async for chunk in reply]
                text = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
                served[number] = text, last.usage.completion_tokens
            else:
                served[number] = reply.choices[0].message.content, reply.usage.completion_tokens

        schema = {"type": "json_schema", "json_schema": {"name": "person", "schema": _PERSON}}
        request = settings | {"response_format": schema}
        request |= {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
        async with openai.AsyncOpenAI(base_url=url, api_key="unused") as client:
            create, began = client.chat.completions.create, time.perf_counter()
            await _by_clients(ask, count)
            return time.perf_counter() - began

    wrapper = models.load(model, models.EngineName(engine), CLIENTS)
    parser, rows, ratios = JsonSchemaParser(_PERSON, key_order="declared"), [], []
    with _server("lmfe_heal", "serve", "--port", "0", "--model", model, "--engine", engine) as (url, _):
        for _ in range(rounds):
            seconds = asyncio.run(load(url))
            serving = sum(tokens for _, tokens in served.values()) / seconds
            began = time.perf_counter()
            results = wrapper.generate_batch(chats, parser, **settings)
            batching = sum(result._completion_tokens for result in results) / (time.perf_counter() - began)
            same = sum(result.text == served[number][0] for number, result in enumerate(results))
            ratios.append(serving / batching)
            rows.append([f"{batching:.1f}", f"{serving:.1f}", f"{ratios[-1]:.2f}", f"{same} of {count}"])
    print(markdown(["generate_batch, tokens/s", "serve, tokens/s", "ratio", "same outputs"], rows))
    print(f"The median ratio is {statistics.median(ratios):.2f}.")


class _Soak:
    """Each request is drawn from its number, and its reply is judged by `jsonschema` or `re`."""

    def __init__(self, http: httpx2.AsyncClient, schemas: int) -> None:
        self._http, self._schemas = http, schemas
        self.outcomes: Counter[tuple[str, str]] = Counter()

    async def ask(self, number: int) -> None:
        chance = random.Random(number)
        kinds = [self._schema, self._tool, self._regex, self._text] * 3
        kind = chance.choice([*kinds, self._bad_request, self._model_fault, self._leaving, self._leaving])
        body = {"stream": chance.random() < 0.5, "seed": number, "temperature": chance.choice([0] * 7 + [1])}
        try:
            is_right = await kind(body, chance)
        except (ValueError, LookupError, jsonschema.ValidationError, httpx2.HTTPError) as error:
            print(f"request {number}: {error!r}", file=sys.stderr)
            is_right = False
        self.outcomes[kind.__name__.strip("_").replace("_", " "), "right" if is_right else "WRONG"] += 1

    async def _send(self, wanted: str, body: dict[str, Any]) -> list[str] | dict[str, Any]:
        """The content or the arguments of each choice, or the error."""
        messages = [{"role": "system", "content": "Obey."}, {"role": "user", "content": f"«{wanted}»"}]
        reply = await self._http.post("chat/completions", json={"messages": messages} | body)
        events = [reply.text]
        if body["stream"] and reply.is_success:
            *events, last = re.findall(r"^data: (.*)$", reply.text, re.M)
            if last != "[DONE]":
                raise ValueError("the stream broke off")
        texts = [""] * body.get("n", 1)
        for event in map(json.loads, events):
            if "error" in event:
                return dict(event["error"])
            for choice in event["choices"]:
                part = choice["delta" if body["stream"] else "message"]
                arguments = [call["function"]["arguments"] for call in part.get("tool_calls", ())]
                texts[choice["index"]] += (part.get("content") or "") + "".join(arguments)
        return texts

    def _drawn_schema(self, chance: random.Random) -> tuple[dict[str, Any], str]:
        """With what the model wants to write, which is often not valid."""
        least = chance.randrange(self._schemas)
        fields = {"n": {"type": "integer", "minimum": least}, "s": {"type": "string", "maxLength": 6}}
        wanted = {
            "n": chance.randrange(2 * self._schemas),
            "s": chance.choice(_PEOPLE)[: chance.randrange(9)],
        }
        return _PERSON | {"properties": fields, "required": ["n", "s"]}, json.dumps(wanted)

    def _budget(self, body: dict[str, Any], tokens: int) -> dict[str, Any]:
        """Off its script, a model that samples may never finish by itself."""
        return {"max_tokens": tokens, "on_limit": "close"} if body["temperature"] else {}

    async def _schema(self, body: dict[str, Any], chance: random.Random) -> bool:
        schema, wanted = self._drawn_schema(chance)
        body |= {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}}
        texts = await self._send(wanted, body | self._budget(body, 24))
        return all(jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)) for text in texts)

    async def _tool(self, body: dict[str, Any], chance: random.Random) -> bool:
        schema, wanted = self._drawn_schema(chance)
        body |= {"tools": [{"type": "function", "function": {"name": "f", "parameters": schema}}]}
        body |= {"tool_choice": "required", "parallel_tool_calls": False, **self._budget(body, 50)}
        texts = await self._send(f'<tool_call>\n{{"name": "f", "arguments": {wanted}}}\n</tool_call>', body)
        return all(jsonschema.Draft202012Validator(schema).is_valid(json.loads(text)) for text in texts)

    async def _regex(self, body: dict[str, Any], chance: random.Random) -> bool:
        pattern = rf"[A-Z][a-z]{{1,3}}-{chance.randrange(self._schemas)}"
        texts = await self._send(
            chance.choice(_PEOPLE), body | {"structured_outputs": {"regex": pattern}, "n": 2}
        )
        return all(re.fullmatch(pattern, text) for text in texts)

    async def _text(self, body: dict[str, Any], chance: random.Random) -> bool:
        wanted = f"{chance.choice(_PEOPLE)} {chance.randrange(1000)}"
        return await self._send(f"{wanted}; more", body | {"stop": ";"}) == [wanted]

    async def _bad_request(self, body: dict[str, Any], chance: random.Random) -> bool:
        faults = [{"logprobs": True}, {"structured_outputs": {"regex": "("}}, {"max_tokens": 10**9}, {}]
        fault = chance.choice(faults)
        error = await self._send("Hi" if fault else "long " * 1100, body | fault)
        return isinstance(error, dict) and error["type"] == "invalid_request_error"

    async def _model_fault(self, body: dict[str, Any], chance: random.Random) -> bool:
        error = await self._send(chance.choice(["FAULT", "NAN"]), body)
        return isinstance(error, dict) and error["type"] == "server_error"

    async def _leaving(self, body: dict[str, Any], chance: random.Random) -> bool:
        """In the middle of a stream, or else at any moment."""
        if body["stream"]:
            async with self._http.stream(
                "POST", "completions", json=body | {"prompt": "«ENDLESS»\n"}
            ) as reply:
                return '" on"' in await anext(reply.aiter_lines())
        try:
            await asyncio.wait_for(self._send("ENDLESS", body), chance.uniform(0, 0.2))
        except asyncio.TimeoutError:
            return True
        return False


def soak(count: int, schemas: int) -> None:
    async def load(url: str, pid: int) -> None:
        async def ask(number: int) -> None:
            await requests.ask(number)
            if (done := requests.outcomes.total()) % max(count // 10, 1) == 0:
                sizes[done] = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * PAGESIZE >> 20

        sizes: dict[int, int] = {}
        async with httpx2.AsyncClient(base_url=url, timeout=60) as http:
            requests = _Soak(http, schemas)
            await _by_clients(ask, count)
            await asyncio.sleep(1)
            left = (await http.get(url.removesuffix("v1") + "health")).json()["requests"]
        print(
            markdown(
                ["kind", "reply", "requests"], [[*k, str(n)] for k, n in sorted(requests.outcomes.items())]
            )
        )
        print(markdown(["after", *map(str, sizes)], [["resident MiB", *map(str, sizes.values())]]))
        print(f"{left} places are still taken.")
        if left or any(outcome != "right" for _, outcome in requests.outcomes):
            sys.exit(1)

    with _server("perf.serving", "scripted") as (url, pid):
        asyncio.run(load(url, pid))


def scripted() -> None:
    """The command, on a tiny transformers model whose logits are replaced."""
    from transformers import AutoTokenizer

    from integrations.serving import Obedient
    from integrations.transformers.models import tiny_model
    from lmfe_heal import Vocabulary
    from lmfe_heal.integrations.transformers import wrap

    tokenizer = AutoTokenizer.from_pretrained(models.DEFAULT_MODEL)
    wrapper = wrap(tiny_model(Obedient(Vocabulary.from_tokenizer(tokenizer))), tokenizer, asynchronous=True)
    models.load_async = lambda *_: wrapper
    sys.exit(command(["serve", "--port", "0"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    runs = parser.add_subparsers(required=True)
    run = runs.add_parser("throughput", help="16 clients against generate_batch")
    run.add_argument("--model", default=models.DEFAULT_MODEL)
    run.add_argument("--engine", default="transformers")
    run.add_argument("--count", type=int, default=32)
    run.add_argument("--max-tokens", type=int, default=48)
    run.add_argument("--rounds", type=int, default=3)
    run.add_argument("--stream", action="store_true")
    run.set_defaults(run=throughput)
    run = runs.add_parser("soak", help="mixed requests with faults and disconnects; it needs Linux")
    run.add_argument("--count", type=int, default=5000)
    run.add_argument("--schemas", type=int, default=50, help="how many different ones are drawn")
    run.set_defaults(run=soak)
    runs.add_parser("scripted", help="the server that soak starts").set_defaults(run=scripted)
    arguments = vars(parser.parse_args())
    arguments.pop("run")(**arguments)


if __name__ == "__main__":
    main()
