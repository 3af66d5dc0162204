"""Whether quotes, confidence and labels help on real requests: `python -m perf.snips snips.jsonl`.

The data is one `{intent, text, slots: [{name, start, end}]}` a line. The first few requests of each intent,
in a seeded order, are the prompt's examples, and the next ones are scored.
"""

from __future__ import annotations

import argparse
import json
import math
import random
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
from transformers import AutoModelForCausalLM

from integrations.plain_engine import PlainEngine
from lmfe_heal import Vocabulary
from lmfe_heal.generation.wrapper import Wrapper
from perf.healing.forest import Forest
from perf.tables import markdown

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
EXAMPLES = 6
LABELLED_EXAMPLES = 2
"""For each intent: a prompt for slots has one intent's examples, and the prompt for intents has all."""

Record = dict[str, Any]


def by_intent(path: Path) -> dict[str, list[Record]]:
    records = [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]
    random.Random(0).shuffle(records)
    groups = defaultdict(list)
    for record in records:
        groups[record["intent"]].append(record)
    return dict(sorted(groups.items()))


def slots_of(record: Record) -> dict[str, str]:
    return {slot["name"]: record["text"][slot["start"] : slot["end"]].strip() for slot in record["slots"]}


def prompts_for(task: str, heading: str, examples: list[tuple[str, str]], records: list[Record]) -> list[str]:
    shown = "".join(f"Request: {text}\n{heading}: {answer}\n\n" for text, answer in examples)
    return [f"{task}\n\n{shown}Request: {record['text']}\n{heading}: " for record in records]


def fill_slots(generator: Wrapper, records: list[Record], groups: dict[str, list[Record]]) -> list[Record]:
    group, texts = groups[records[0]["intent"]], [record["text"] for record in records]
    names = sorted({slot["name"] for other in group for slot in other["slots"]})
    examples = [(one["text"], json.dumps(slots_of(one), ensure_ascii=False)) for one in group[:EXAMPLES]]
    task = f"Copy the slots from each request. The slots are {', '.join(names)}."
    prompts = prompts_for(task, "Slots", examples, records)
    outcomes: list[Record] = [{"text": record["text"], "wanted": slots_of(record)} for record in records]
    for kind, marks, sources in (("plain", {}, None), ("quote", {"x-quote": True}, texts)):
        schema = {"type": "object", "properties": {name: {"type": "string", **marks} for name in names}}
        results = generator.generate_batch(
            prompts, schema, source=sources, confidence=True, prefill="", max_tokens=96, on_limit="close"
        )
        for outcome, result in zip(outcomes, results, strict=True):
            outcome[kind] = [
                {"name": name, "value": value, **asdict(result.fields[f"/{name}"])}
                for name, value in result.value.items()
            ]
    return outcomes


def find_intents(generator: Wrapper, records: list[Record], groups: dict[str, list[Record]]) -> list[Record]:
    examples = [(one["text"], name) for name, group in groups.items() for one in group[:LABELLED_EXAMPLES]]
    random.Random(0).shuffle(examples)
    task = f"Give the intent of each request. The intents are {', '.join(groups)}."
    prompts = prompts_for(task, "Intent", examples, records)
    results = generator.generate_batch(prompts, re.compile("|".join(groups)))
    return [
        {
            "wanted": record["intent"],
            "enum": result.value,
            "choose": next(iter(generator.choose(prompt, groups))),
        }
        for record, prompt, result in zip(records, prompts, results, strict=True)
    ]


def is_right(record: Record, value: Record) -> bool:
    return record["wanted"].get(value["name"]) == value["value"]


def f1(records: Sequence[Record], kind: str) -> float:
    right = sum(is_right(record, value) for record in records for value in record[kind])
    return 2 * right / sum(len(record[kind]) + len(record["wanted"]) for record in records)


def auroc(records: Sequence[Record], kind: str, score: Callable[[Record], float]) -> float:
    """How often a right value scores above a wrong one. A tie counts half."""
    pairs = [(score(value), is_right(record, value)) for record in records for value in record[kind]]
    right, wrong = (np.array([number for number, flag in pairs if flag is side]) for side in (True, False))
    return float((np.sign(right[:, None] - wrong).mean() + 1) / 2) if right.size and wrong.size else math.nan


def accuracy(records: Sequence[Record], kind: str) -> float:
    return sum(record[kind] == record["wanted"] for record in records) / len(records)


def with_interval(records: Sequence[Record], measure: Callable[[Sequence[Record]], float]) -> str:
    """The 95% interval is from 2,000 resamplings of the requests."""
    rng = random.Random(0)
    samples = [measure(rng.choices(records, k=len(records))) for _ in range(2000)]
    low, high = np.nanpercentile(samples, [2.5, 97.5])
    return f"{measure(records):.2f} ({low:.2f} to {high:.2f})"


def compared(records: Sequence[Record], measure: Callable[..., float], usual: str, ours: str) -> list[str]:
    return [
        with_interval(records, lambda some: measure(some, usual)),
        with_interval(records, lambda some: measure(some, ours)),
        with_interval(records, lambda some: measure(some, ours) - measure(some, usual)),
    ]


def report(slots: list[Record], intents: list[Record]) -> str:
    def invented(kind: str) -> str:
        flags = [value["value"] not in record["text"] for record in slots for value in record[kind]]
        return f"{sum(flags)} of {len(flags)}"

    def ranking(score: Callable[[Record], float]) -> list[str]:
        return compared(slots, lambda some, kind: auroc(some, kind, score), "plain", "quote")

    slot_rows = [
        ["values not in the request", invented("plain"), invented("quote"), ""],
        ["slot F1", *compared(slots, f1, "plain", "quote")],
        ["AUROC of `probability`", *ranking(lambda value: value["probability"])],
        [
            "the same, times 1 - `removed_probability`",
            *ranking(lambda value: value["probability"] * (1 - value["removed_probability"])),
        ],
    ]
    intent_row = ["intent accuracy", *compared(intents, accuracy, "enum", "choose")]
    return "\n\n".join(
        [
            markdown([f"{len(slots)} requests", "plain strings", "`Quote`", "difference"], slot_rows),
            markdown([f"{len(intents)} requests", "greedy enum", "`choose`", "difference"], [intent_row]),
        ]
    )


class SharingEngine(PlainEngine):
    """Greedy decoding on transformers, which reads the examples once for all requests."""

    def __init__(self, vocabulary: Vocabulary, model: Any) -> None:
        super().__init__(vocabulary, None)
        self._forest = Forest(model)

    def logits_for(self, rows: Sequence[Any]) -> list[Any]:
        contexts = [tuple(row.ids) for row in rows]
        self._forest.compute(contexts)
        return [self._forest.logits[context] for context in contexts]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--per-intent", type=int, default=20, help="how many requests to score")
    parser.add_argument("--save", type=Path, help="a JSON file of outcomes, from which a later run goes on")
    parser.add_argument("--seconds", type=float, default=math.inf, help="when to break off")
    arguments = parser.parse_args()
    deadline, groups, save = monotonic() + arguments.seconds, by_intent(arguments.data), arguments.save
    saved = json.loads(save.read_text()) if save and save.exists() else {}
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype="float32")
    vocabulary, outcomes = Vocabulary.load(arguments.model), {fill_slots: [], find_intents: []}
    for task, done in outcomes.items():
        for intent, group in groups.items():
            if (key := f"{arguments.model} {task.__name__} {intent} {arguments.per_intent}") not in saved:
                if monotonic() > deadline:
                    raise SystemExit(f"broke off before {key}")
                generator = Wrapper(SharingEngine(vocabulary, model))
                saved[key] = task(generator, group[EXAMPLES:][: arguments.per_intent], groups)
                if save:
                    save.write_text(json.dumps(saved))
            done += saved[key]
    print(report(*outcomes.values()))


if __name__ == "__main__":
    main()
