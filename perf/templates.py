"""Which real chat templates' tool calls each engine can follow, and what a step in a call costs.

python -m perf.templates table FOLDER      the folder `models/templates` of llama.cpp
python -m perf.templates steps FOLDER
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from itertools import islice, product
from os.path import commonprefix
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np
import typer

from lmfe_heal import Error, JsonSchemaParser, Matcher, ToolCallParser, Vocabulary
from lmfe_heal.cli.timing.worker import Worker
from perf import corpus, llama3
from perf import options as o
from perf.tables import duration, figure, markdown, summarise

_TEXT = {"type": "string", "description": "Any text."}
PARAMETERS = {
    "type": "object",
    "properties": {
        "count": {"type": "integer", "minimum": 1, "description": "How many."},
        "exact": {"type": "boolean", "description": "Whether it must match."},
        "place": {
            "type": "object",
            "properties": {"city": _TEXT},
            "required": ["city"],
            "description": "Where.",
        },
        "query": _TEXT,
        "tags": {"type": "array", "items": {"type": "string"}, "description": "Some words."},
        "unit": {"type": "string", "enum": ["km", "mi"], "description": "For distances."},
    },
    "required": ["query"],
}
FLAT = ("count", "exact", "query", "unit")
VALID = [
    {"query": "12"},
    {"count": 12, "exact": True, "query": "2 < 3", "unit": "km"},
    {"exact": False, "query": 'She said "it\'s é"\nand left.'},
    {"place": {"city": "Oslo"}, "query": "true", "tags": ["a b", "7"]},
]
BROKEN = [
    {"count": 3},
    {"count": 0, "query": "x"},
    {"count": "many", "query": "x"},
    {"query": "x", "unit": "yd"},
    {"place": {"city": "Oslo"}},
]
STEP_TEMPLATES = (
    *("Qwen-Qwen2.5-7B-Instruct", "mistralai-Ministral-3-14B-Reasoning-2512", "openai-gpt-oss-120b"),
    *("Qwen3-Coder", "GLM-4.6", "LFM2.5-8B-A1B", "google-gemma-4-31B-it"),
)
PLAIN = "the schema alone"

_QUESTION = {"role": "user", "content": "Go."}
_END_OF_TURN = re.compile(r"<\|(?:im_end|call)\|>|<\|tool_response>")
_SPECIAL = re.compile(r"(<\|[^<>]*>|<[^<>]*\|>|\[[A-Z_]{4,}\])")

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Call = tuple[str, dict[str, Any]]


def tool(name: str, parameters: Any) -> dict[str, Any]:
    return {
        "type": "function",
        "function": {"name": name, "description": "A tool.", "parameters": parameters},
    }


def rendered(template: str, tools: list[Any], *calls: Call) -> str | None:
    """What transformers writes for a reply, from where it differs from the prompt, if it has the calls."""
    from transformers.utils.chat_template_utils import _compile_jinja_template

    listed = [
        {"id": f"call0000{index}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for index, (name, arguments) in enumerate(calls)
    ]
    reply = {"role": "assistant", "content": "", "tool_calls": listed}
    render = partial(_compile_jinja_template(template).render, tools=tools, bos_token="", eos_token="")
    try:
        prompt = render(messages=[_QUESTION], add_generation_prompt=True).rpartition("Go.")[2]
        whole = render(messages=[_QUESTION, reply], add_generation_prompt=False).rpartition("Go.")[2]
    except Exception:
        return None
    shared = commonprefix([prompt, whole])  # noqa: RUF071
    text = whole[len(re.sub(r"<[^<>]*\Z", "", shared)) :]
    return text if all(name in text for name, _ in calls) else None


class Trial:
    """One template's valid and broken replies."""

    def __init__(self, template: str) -> None:
        self.template = template
        # A few templates can't show a nested schema.
        for keys in (PARAMETERS["properties"], FLAT):
            parameters = {**PARAMETERS, "properties": {key: PARAMETERS["properties"][key] for key in keys}}
            self.tools = [tool("search", parameters), tool("search_again", parameters)]
            valid = [[("search", each)] for each in VALID if each.keys() <= set(keys)]
            valid.append([("search_again", VALID[0]), ("search", VALID[1])])
            self.valid = [(text, calls) for calls in valid if (text := self._several(calls))]
            if self.valid:
                break
        broken = [("explode", VALID[0]), *[("search", each) for each in BROKEN]]
        self.broken = [text for call in broken if (text := rendered(template, self.tools, call))]

    def _several(self, calls: list[Call]) -> str | None:
        text = rendered(self.template, self.tools, *calls)
        return None if len(calls) > 1 and text == rendered(self.template, self.tools, calls[0]) else text

    def ours(self) -> str:
        try:
            parser = ToolCallParser(self.tools, chat_template=self.template)
        except Error:
            return "refused"
        for text, calls in self.valid:
            if not parser.matches(text):
                return "rejects a valid call"
            read = [(call.name, call.arguments) for call in parser.parse(text).calls]
            if json.dumps(read, sort_keys=True) != json.dumps(calls, sort_keys=True):
                return "reads a call wrongly"
        return "allows a broken call" if any(map(parser.matches, self.broken)) else "passes"

    def xgrammar(self, grammars: Callable[[str], list[tuple[str, Any]]]) -> str:
        """Any of its built-in formats will do. It reads nothing back, and need not take the turn's markup."""
        for name, grammar in grammars(json.dumps(self.tools)):
            accepts = partial(_xgrammar_accepts, grammar)
            if all(accepts(text) for text, _ in self.valid) and not any(map(accepts, self.broken)):
                return f"passes as {name}"
        return "no format fits"


def _xgrammar_grammars() -> Callable[[str], list[tuple[str, Any]]]:
    from functools import cache

    import xgrammar
    from xgrammar.builtin_structural_tag import _structural_tag_registry as registry

    compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo([]))

    @cache
    def grammars(tools: str) -> list[tuple[str, Any]]:
        found = []
        for name, choice, reasoning in product(registry, ("auto", "required"), (False, True)):
            tag = xgrammar.get_model_structural_tag(name, json.loads(tools), choice, reasoning)
            found.append((name, compiler.compile_structural_tag(tag)))
        return found

    return grammars


def _xgrammar_accepts(grammar: Any, text: str) -> bool:
    """It may skip a header and an empty block of reasoning, and stop before any of the last three tags."""
    import xgrammar

    lead = re.match(r"(?:\s|</?\w*:?think>|<\|(?:START|END)_THINKING\|>|<\|CHATBOT_TOKEN\|>)*", text)
    last_value = max(text.rfind(word) for word in ("search", "explode", "}", "km", "x", "Oslo"))
    ends = [len(text), *[match.start() for match in re.finditer(r"\s*(?:<|\[e~)", text)][-3:]]
    for start, end in product({0, lead.end() if lead else 0}, [end for end in ends if end > last_value]):
        for prefix in ("", "<|start|>assistant"):
            matcher = xgrammar.GrammarMatcher(grammar, terminate_without_stop_token=True)
            if matcher.accept_string(prefix + text[start:end]) and matcher.is_terminated():
                return True
    return False


@app.command()
def table(folder: Path) -> None:
    """Try each template that writes a call: its valid calls must be allowed, and broken ones not."""
    trials = {path.stem: Trial(path.read_text("utf-8")) for path in sorted(folder.glob("*.jinja"))}
    grammars = _xgrammar_grammars()
    rows = [[name, each.ours(), each.xgrammar(grammars)] for name, each in trials.items() if each.valid]
    totals = [f"{sum(row[column].startswith('passes') for row in rows)} of {len(rows)}" for column in (1, 2)]
    print(markdown(["template", "lmfe-heal", "XGrammar"], [*rows, ["in all", *totals]]))


class Stepper:
    """Replays whole replies on Llama 3's vocabulary, with the template's own markers as special tokens."""

    def __init__(self, template: str | None, vocabularies: Path) -> None:
        table, self._encoding = llama3.load(vocabularies)
        names = dict.fromkeys(_SPECIAL.findall(template or ""))
        self._special = dict(zip(names, range(table.eos_token_id + 1, len(table.pieces)), strict=False))
        self._vocabulary = Vocabulary(
            table.pieces, eos_token_ids=[table.eos_token_id], special_tokens=self._special
        )
        self._row, self._template = np.empty(len(self._vocabulary) // 32, np.int32), template

    def __call__(self, group: list[tuple[Any, list[Any]]]) -> list[list[list[int]] | None]:
        """One parser has all these schemas as tools. For each: the steps of its instances, met twice."""
        tools = [tool(f"tool_{index}", schema) for index, (schema, _) in enumerate(group)]
        parser = self._template and ToolCallParser(tools, chat_template=self._template)
        found = []
        for index, (schema, instances) in enumerate(group):
            if self._template:
                texts = [rendered(self._template, [], (f"tool_{index}", each)) for each in instances]
                texts = [text and _END_OF_TURN.split(text)[0] for text in texts]
            else:
                texts = [json.dumps(each, ensure_ascii=False) for each in instances]
            own = parser or JsonSchemaParser(schema)
            try:
                found.append([[time for text in texts for time in self._steps(own, text)] for _ in range(2)])
            except (Error, TypeError):  # The format can't hold some value, or the template can't render it.
                found.append(None)
        return found

    def _steps(self, parser: Any, text: str) -> Iterator[int]:
        matcher, row = Matcher(parser, self._vocabulary), self._row
        for piece in _SPECIAL.split(text) if self._special else [text]:
            for token in (
                [self._special[piece]] if piece in self._special else self._encoding.encode_ordinary(piece)
            ):
                began = perf_counter_ns()
                matcher.fill_bitmask(row)
                matcher.advance(token)
                yield perf_counter_ns() - began


def _tool_schemas(source: Path, count: int) -> list[tuple[Any, list[Any]]]:
    """The first of MaskBench's function-calling schemas that have valid instances, with those."""

    def usable() -> Iterator[tuple[Any, list[Any]]]:
        for record in corpus.read(source, corpus.Sample()):
            valid = [test["data"] for test in record["tests"] if test["valid"]]
            if record["name"].startswith("Glaiveai") and valid and record["schema"].get("properties"):
                try:
                    ToolCallParser([tool("f", record["schema"])], format="hermes")
                except Error:
                    continue
                yield record["schema"], valid

    return list(islice(usable(), count))


@app.command()
def steps(folder: Path, source: o.Corpus, vocabularies: o.Vocabularies, schemas: int = 300) -> None:
    """Time whole replies, markup included, against the same arguments as plain JSON."""
    cases = _tool_schemas(source, schemas)
    templates = {PLAIN: None} | {
        name: (folder / f"{name}.jinja").read_text("utf-8") for name in STEP_TEMPLATES
    }
    rows = []
    for size in (1, 100):
        times: dict[str, list[Any]] = {name: [] for name in templates}
        with ExitStack() as stack:
            # Each has its own process, so as to share no masks. They take turns, so a busy spell slows all.
            workers = {
                n: stack.enter_context(Worker(partial(Stepper, t, vocabularies)))
                for n, t in templates.items()
            }
            for start, name in product(range(0, len(cases), size), workers):
                times[name] += workers[name].run(cases[start : start + size], timeout=300)
        for name in STEP_TEMPLATES:
            pairs = [pair for pair in zip(times[name], times[PLAIN], strict=True) if all(pair)]
            cells = []
            for meeting, statistic in product((0, 1), ("p50", "mean")):
                own, plain = (
                    summarise([t for pair in pairs for t in pair[side][meeting]]) for side in (0, 1)
                )
                cells.append(f"{duration(own[statistic])} ({figure(own[statistic] / plain[statistic])})")
            rows.append([name, size, len(pairs), *cells])
    header = [
        "A step (ratio to the schema alone)",
        "tools",
        "schemas",
        "p50",
        "mean",
        "p50, again",
        "mean, again",
    ]
    print(markdown(header, rows))


if __name__ == "__main__":
    app()
