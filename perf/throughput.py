"""Tokens a second with a real model, through our wrapper with a schema and through plain transformers."""

from __future__ import annotations

from pathlib import Path
from time import perf_counter
from typing import Any

from integrations.timing import Stopwatch
from lmfe_heal.cli.timing.worker import in_new_process
from perf import results
from perf.tables import figure, markdown

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOKENS = 32
TOPICS = ("planet", "river", "composer", "metal", "language", "mountain", "painter", "bird", "city", "tree")


def run(model: str, folder: Path, *, pairs: int, tokens: int) -> None:
    records = in_new_process(_measure, model, pairs, tokens, timeout=3600)
    results.save(folder / "throughput.jsonl", {"model": model, "tokens": tokens}, records)


def _measure(name: str, pairs: int, tokens: int) -> list[dict[str, float]]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from lmfe_heal.integrations.transformers import wrap

    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = AutoTokenizer.from_pretrained(name)
    wrapper = wrap(model, tokenizer)

    def free(prompt: str, schema: Any) -> None:
        inputs = tokenizer(prompt, return_tensors="pt")
        output = model.generate(**inputs, max_new_tokens=tokens, do_sample=False, eos_token_id=[])
        tokenizer.decode(output[0])
        if output.shape[1] != inputs["input_ids"].shape[1] + tokens:
            raise RuntimeError("the free run stopped early")

    def constrained(prompt: str, schema: Any) -> None:
        # Skipped steps would hide what the masks cost.
        result = wrapper.generate(prompt, schema, max_tokens=tokens, do_sample=False, skip_forced=False)
        if result.finish_reason != "length":
            raise RuntimeError("the constrained run stopped early")

    free("The first call sets torch up.", None)
    in_model, records = Stopwatch(model, "forward"), []
    for index in range(pairs):
        topic = TOPICS[index % len(TOPICS)]
        # Each pair has a new schema, whose documents are longer than the run.
        fields = {topic: {"type": "string"}, "rank": {"type": "integer", "minimum": index}}
        item = {"type": "object", "properties": fields, "required": [*fields]}
        schema = {"type": "array", "items": item, "minItems": tokens}
        record = {}
        for generate in (free, constrained) if index % 2 else (constrained, free):
            began = perf_counter()
            generate(f"A JSON list with the name and the rank of each well-known {topic}:\n", schema)
            record[generate.__name__] = perf_counter() - began
            record[f"{generate.__name__} outside"] = record[generate.__name__] - in_model.take()
        records.append(record)
    return records


def ratio(run: results.Run) -> float:
    return sum(pair["free"] for pair in run.records) / sum(pair["constrained"] for pair in run.records)


def steady_ratio(run: results.Run) -> float:
    """As if the forward passes had taken the same time in both runs: their noise is larger than our cost."""
    free = sum(pair["free"] for pair in run.records)
    return free / (free + sum(pair["constrained outside"] - pair["free outside"] for pair in run.records))


def report(run: results.Run) -> str:
    tokens, pairs = run.settings["tokens"], run.records
    rates = [
        figure(tokens * len(pairs) / sum(pair[kind] for pair in pairs)) for kind in ("free", "constrained")
    ]
    each = sorted(pair["free"] / pair["constrained"] for pair in pairs)
    row = [
        f"`{run.settings['model']}`",
        f"{len(pairs)} of {tokens} tokens",
        *rates,
        figure(ratio(run)),
        f"{figure(each[0])} to {figure(each[-1])}",
        figure(steady_ratio(run)),
    ]
    header = ["model", "pairs of runs", "free, tokens/s", "with a schema", "ratio", "range of pairs"]
    return markdown([*header, "ratio with equal forward passes"], [row])
