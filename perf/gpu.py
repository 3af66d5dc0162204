"""The benchmarks of `scripts/gpu`, which need no network: python -m perf.gpu kernel|ENGINE"""

from __future__ import annotations

import argparse
import re
import tempfile
from collections.abc import Callable
from importlib import import_module
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import torch

from integrations.gpu import DEVICE, IS_REHEARSAL, write_model
from lmfe_heal import JsonSchemaParser, Matcher, Vocabulary, apply_bitmask
from lmfe_heal.masking.devices import mask_with_torch
from perf import engines
from perf.logits import DTYPES, PLACES, time_in_turn
from perf.tables import duration, figure, markdown
from tests.support.sources import mistral_file

BATCHES = (1, 2) if IS_REHEARSAL else (1, 4, 16, 64, 256)
STEPS = 8 if IS_REHEARSAL else 64


def kernel() -> str:
    """Wall time from the call until the device is done. A mask on the host is sent by each in its own way."""
    from xgrammar import apply_token_bitmask_inplace

    functions: dict[str, Callable[..., None]] = {
        "lmfe-heal": apply_bitmask,
        "xgrammar": lambda logits, bitmask: apply_token_bitmask_inplace(logits, bitmask.to(DEVICE)),
        "without Triton": lambda logits, bitmask: mask_with_torch(logits, bitmask.to(DEVICE), None),
    }
    wait = (lambda: None) if IS_REHEARSAL else torch.cuda.synchronize
    rows, ratios = [], []
    for dtype, batch, (place, mask), home in product(DTYPES, BATCHES, _masks().items(), ("device", "host")):
        bitmask = torch.from_numpy(mask).repeat(batch, 1).to(DEVICE if home == "device" else "cpu")
        fresh = torch.randn(32 * len(mask)).to(DEVICE, getattr(torch, dtype)).expand(batch, -1)
        times = time_in_turn(functions, fresh, bitmask, wait, rounds=3 if IS_REHEARSAL else 50)
        ratios.append(times["lmfe-heal"] / times["xgrammar"])
        rows.append([dtype, batch, place, home, *map(duration, times.values()), figure(ratios[-1])])
    table = markdown(["type", "batch", "mask", "mask on", *functions, "ours / xgrammar"], rows)
    summary = (
        f"Ours / XGrammar: median {figure(median(ratios))}, worst {figure(max(ratios))}. The target is 1."
    )
    return f"{table}\n\n{summary}"


def _masks() -> dict[str, Any]:
    """Two real masks over Tekken's 131,072 tokens, and one that is as mixed as can be."""
    vocabulary = Vocabulary.load(mistral_file("tekken_240911.json"))
    parser = JsonSchemaParser({"properties": {"first_name": {"type": "string"}}, "required": ["first_name"]})
    masks = {"random": np.random.default_rng(0).integers(-(2**31), 2**31, len(vocabulary) // 32, np.int32)}
    for place, text in PLACES.items():
        matcher, masks[place] = Matcher(parser, vocabulary), np.empty_like(masks["random"])
        for byte in text.encode():
            matcher.advance(vocabulary.pieces.index(bytes([byte])))
        matcher.fill_bitmask(masks[place])
    return masks


def overhead(name: str) -> str:
    """Milliseconds a step, with `wrap` and without. The model is tiny, so the share is the worst there is."""
    pattern, rows = re.compile("[a-z ]{9999}"), []
    with tempfile.TemporaryDirectory() as folder:
        on_gpu = import_module(f"integrations.{name}.overhead").contestants_on_gpu
        with on_gpu(write_model(Path(folder))) as (bare, wrapper):
            for batch in (1, 16):
                prompts = [f"Prompt {number}:" for number in range(batch)]

                def run_bare(prompts: list[str] = prompts) -> tuple[int, None]:
                    bare(prompts, STEPS)
                    return STEPS, None

                def run_ours(prompts: list[str] = prompts) -> tuple[int, None]:
                    results = wrapper.generate_batch(prompts, pattern, max_tokens=STEPS, prefill="")
                    if faults := [result for result in results if result.finish_reason != "length"]:
                        raise RuntimeError(f"a row did not reach the limit: {faults[0]}")
                    return STEPS, None

                timings = engines.measure({engines.BARE: run_bare, engines.OURS: run_ours}, rounds=3)
                rows.append(engines.row(f"{name}, batch {batch}", timings))
    return markdown(engines.HEADER, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("name", choices=["kernel", "exllamav2", "exllamav3", "transformers"])
    name = parser.parse_args().name
    print(
        "A rehearsal on the CPU: its figures say nothing." if IS_REHEARSAL else torch.cuda.get_device_name()
    )
    print(kernel() if name == "kernel" else overhead(name))


if __name__ == "__main__":
    main()
