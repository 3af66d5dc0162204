"""Applying a batch of real masks to logits, beside XGrammar's and llguidance's functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module
from itertools import product
from pathlib import Path
from statistics import median
from time import perf_counter_ns
from typing import Any

import numpy as np

from lmfe_heal.cli.timing.engines import OURS, LLGuidance, TokenTable
from lmfe_heal.cli.timing.startup import FIRST
from lmfe_heal.cli.timing.worker import in_new_process
from perf import llama3, results
from perf.tables import duration, figure, markdown

DTYPES = ("float32", "float16", "bfloat16")
FUNCTIONS = {
    OURS: ("lmfe_heal", "apply_bitmask"),
    "xgrammar": ("xgrammar", "apply_token_bitmask_inplace"),
    "llguidance": ("llguidance.torch", "apply_token_bitmask_inplace"),
}
PEERS = [name for name in FUNCTIONS if name != OURS]
# What has been written when the mask is taken.
PLACES = {"in a string": '{"first_name": "Ada', "before a string": '{"first_name":'}


def run(
    vocabularies: Path, folder: Path, *, batches: Sequence[int], dtypes: Sequence[str], device: str
) -> None:
    table, encoding = llama3.load(vocabularies)
    masks = {place: _mask_after(table, encoding.encode_ordinary(text)) for place, text in PLACES.items()}
    records = in_new_process(_measure, masks, batches, dtypes, device, timeout=1800)
    results.save(folder / f"logits-{device}.jsonl", {"device": device, "width": len(table.pieces)}, records)


def _mask_after(table: TokenTable, tokens: list[int]) -> np.ndarray:
    engine = LLGuidance(table)
    engine.set_up()
    cursor = engine.start(engine.compile(FIRST[0]))
    for token in tokens:
        cursor.advance(token)
    cursor.fill()
    return engine.row


def _measure(
    masks: dict[str, np.ndarray], batches: Sequence[int], dtypes: Sequence[str], device: str
) -> list[dict[str, Any]]:
    import torch

    torch.set_num_threads(1)
    functions = {name: getattr(import_module(module), call) for name, (module, call) in FUNCTIONS.items()}
    wait = torch.accelerator.synchronize if device != "cpu" else lambda: None
    records = []
    for dtype, batch, (place, mask) in product(dtypes, batches, masks.items()):
        bitmask = torch.from_numpy(mask).repeat(batch, 1).to(device)
        fresh = torch.randn(32 * len(mask)).to(device, getattr(torch, dtype)).expand(batch, -1)
        times = time_in_turn(functions, fresh, bitmask, wait, rounds=max(5, 200 // batch))
        records.append({"dtype": dtype, "batch": batch, "place": place, "times": times})
    return records


def time_in_turn(
    functions: dict[str, Callable[..., None]],
    fresh: Any,
    bitmask: Any,
    wait: Callable[[], None],
    *,
    rounds: int,
) -> dict[str, float]:
    # This first call also compiles llguidance's function, which a generation does only once.
    logits, expected = fresh.clone(), fresh.clone()
    functions[PEERS[0]](expected, bitmask)
    for name, apply in functions.items():
        apply(logits.copy_(fresh), bitmask)
        if not logits.equal(expected):
            raise RuntimeError(f"{name} and {PEERS[0]} give different logits")
    times: dict[str, list[int]] = {name: [] for name in functions}
    for _, (name, apply) in product(range(rounds), functions.items()):
        logits.copy_(fresh)  # As after a forward pass, the logits have just been written.
        wait()
        began = perf_counter_ns()
        apply(logits, bitmask)
        wait()
        times[name].append(perf_counter_ns() - began)
    return {name: median(each) for name, each in times.items()}


def ratio(record: dict[str, Any]) -> float:
    return record["times"][OURS] / min(record["times"][peer] for peer in PEERS)


def report(run: results.Run) -> str:
    rows = [
        [
            each["dtype"],
            each["batch"],
            each["place"],
            *map(duration, each["times"].values()),
            figure(ratio(each)),
        ]
        for each in run.records
    ]
    title = f"**On `{run.settings['device']}`, {run.settings['width']:,} logits a row.**"
    return f"{title}\n\n" + markdown(["type", "batch", "mask", *FUNCTIONS, "ours / faster peer"], rows)
