"""What options give and cost on a real model: `python -m perf.extraction describing|skipping|confidence`."""

from __future__ import annotations

import argparse
import random
from time import perf_counter, process_time
from typing import Any

from integrations.timing import Stopwatch
from lmfe_heal import JsonSchemaParser
from perf.healing.extraction import _CITIES, _GIVEN_NAMES, _JOBS, _SENTENCES, _SURNAMES
from perf.tables import markdown

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
DESCRIPTIONS = ("The person's full name", "The person's job", "The city")
KEYS = {
    "plain": ("name", "job", "city"),
    "obscure": ("ref", "cat", "loc"),
    "long": ("full_name", "current_job_title", "city_of_residence"),
}


def case(seed: int) -> tuple[str, tuple[str, str, str]]:
    """A sentence from model-written word lists, and its three fields."""
    rng = random.Random(seed)
    given, surname, job, city = (
        rng.choice(words.split()) for words in (_GIVEN_NAMES, _SURNAMES, _JOBS, _CITIES)
    )
    name = f"{given} {surname}"
    return rng.choice(_SENTENCES).format(name=name, job=job, city=city), (name, job, city)


def chat(text: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": f"Extract the person's details as JSON from this text: {text}"}]


def schema(keys: tuple[str, ...]) -> dict[str, Any]:
    fields = {
        key: {"type": "string", "description": text} for key, text in zip(keys, DESCRIPTIONS, strict=True)
    }
    return {"type": "object", "properties": fields, "required": list(keys)}


def count_right(result: Any, keys: tuple[str, ...], wanted: tuple[str, ...]) -> int:
    return sum(result.value[key].lower() == value.lower() for key, value in zip(keys, wanted, strict=True))


def describing(generator: Any, model: Any, count: int) -> str:
    cases, rows = [case(seed) for seed in range(count)], []
    for style in ("plain", "obscure"):
        keys, shares = KEYS[style], []
        for describe in (False, True):
            results = generator.generate_batch(
                [chat(text) for text, _ in cases],
                schema(keys),
                describe=describe,
                max_tokens=48,
                on_limit="close",
            )
            right = sum(
                count_right(result, keys, wanted) for result, (_, wanted) in zip(results, cases, strict=True)
            )
            shares.append(f"{right} of {3 * count} ({right / (3 * count):.0%})")
        rows.append([", ".join(f"`{key}`" for key in keys), *shares])
    return markdown(["keys", "fields right, without", "with `describe`"], rows)


def skipping(generator: Any, model: Any, count: int) -> str:
    passes: list[None] = []
    model.register_forward_hook(lambda *_: passes.append(None))
    generator.generate("The first call sets torch up.", max_tokens=1)
    keys, rows = KEYS["long"], []
    for label, style in {
        "default": {},
        "declared order, no whitespace": {"key_order": "declared", "max_whitespace": 0},
    }.items():
        parsers = {skips: JsonSchemaParser(schema(keys), **style) for skips in (False, True)}
        totals = {skips: [0, 0.0, 0] for skips in parsers}
        for seed in range(count):
            text, wanted = case(seed)
            for skips in (False, True) if seed % 2 else (True, False):
                passes.clear()
                began = process_time()
                result = generator.generate(
                    chat(text), parsers[skips], skip_forced=skips, max_tokens=64, on_limit="close"
                )
                measured = len(passes), process_time() - began, count_right(result, keys, wanted)
                totals[skips] = [total + part for total, part in zip(totals[skips], measured, strict=True)]
        off, on = totals[False], totals[True]
        rows.append(
            [label, f"{off[0]} to {on[0]}", f"{on[1] / off[1]:.2f}", f"{off[2]} to {on[2]} of {3 * count}"]
        )
    return markdown(["parser", "forward passes", "CPU time, ratio", "fields right"], rows)


def confidence(generator: Any, model: Any, count: int) -> str:
    """The forward passes are the same either way, so only the time between them is compared."""
    in_model, rows = Stopwatch(model, "forward"), []
    generator.generate(chat("The first call sets torch up."), schema(KEYS["plain"]), max_tokens=4)
    for size in (1, 16):
        passes, beside = 0.0, {False: 0.0, True: 0.0}
        for turn in range(count if size == 1 else 2):
            prompts = [chat(case(turn * size + index)[0]) for index in range(size)]
            for is_on in (False, True) if turn % 2 else (True, False):
                in_model.take()
                began = perf_counter()
                results = generator.generate_batch(
                    prompts, schema(KEYS["plain"]), confidence=is_on, max_tokens=40
                )
                if is_on:
                    assert all(result.fields for result in results)
                spent, seconds = perf_counter() - began, in_model.take()
                passes += seconds / 2
                beside[is_on] += spent - seconds
        rows.append([str(size), f"{1 - (passes + beside[False]) / (passes + beside[True]):.1%}"])
    return markdown(["batch", "fewer tokens a second"], rows)


def main() -> None:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    from lmfe_heal.integrations.transformers import wrap

    measures = {"describing": (describing, 40), "skipping": (skipping, 6), "confidence": (confidence, 4)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--records", type=int)
    parser.add_argument("--model", default=MODEL)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    model = AutoModelForCausalLM.from_pretrained(arguments.model, dtype=torch.float32)
    generator = wrap(model, AutoTokenizer.from_pretrained(arguments.model), batch_size=20)
    measure, count = measures[arguments.measure]
    print(measure(generator, model, arguments.records or count))


if __name__ == "__main__":
    main()
