"""An adapter's overhead per token, beside the bare engine and its peers: python -m perf.engines NAME

`integrations/NAME/overhead.py` has `contestants(schema, prompt, max_tokens)`, which loads SmolLM2 and gives
functions by name: "bare", "lmfe-heal" and any peers. Each runs one greedy generation, from the schema on. It
gives the number of tokens written, and the seconds spent in forward passes, or None if it can't tell. Those
are taken out, since on a CPU their noise is larger than any overhead.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Mapping
from importlib import import_module, metadata
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import NamedTuple

from perf.tables import figure, markdown

BARE, OURS = "bare", "lmfe-heal"
PROMPT = "Ada Lovelace, a mathematician, was born in London in 1815. She wrote the first program. As JSON:\n"
SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string"},
        "born": {"type": "integer"},
        "city": {"type": "string"},
        "summary": {"type": "string", "minLength": 60},
    },
    "required": ["name", "born", "city", "summary"],
    "additionalProperties": False,
}
HEADER = ("engine", "bare step, ms", "lmfe-heal adds, ms", "peers add, ms", "noise, ms")

Contestant = Callable[[], tuple[int, float | None]]


class Timing(NamedTuple):
    """Milliseconds a token."""

    whole: float
    outside_the_model: float


def measure(contestants: Mapping[str, Contestant], rounds: int) -> dict[str, list[Timing]]:
    """They take turns, so that a busy spell slows all alike."""
    timings: dict[str, list[Timing]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, generate in contestants.items():
            start = perf_counter()
            tokens, in_model = generate()
            spent = perf_counter() - start
            timings[name].append(Timing(1e3 * spent / tokens, 1e3 * (spent - (in_model or 0)) / tokens))
    return timings


def row(engine: str, timings: Mapping[str, list[Timing]]) -> list[str]:
    """Medians. The noise is half the range of the bare engine's rounds."""
    outside = {name: [timing.outside_the_model for timing in own] for name, own in timings.items()}
    added = {name: figure(median(own) - median(outside[BARE])) for name, own in outside.items()}
    peers = "; ".join(f"{name} {cost}" for name, cost in added.items() if name not in (BARE, OURS))
    step = median(timing.whole for timing in timings[BARE])
    noise = (max(outside[BARE]) - min(outside[BARE])) / 2
    return [engine, figure(step), added[OURS], peers or "none runs here", figure(noise)]


def main() -> None:
    folders = Path(__file__).parents[1].glob("integrations/*/overhead.py")
    parser = argparse.ArgumentParser(description=__doc__.partition(":")[0])
    parser.add_argument("name", choices=sorted(path.parent.name for path in folders))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--max-tokens", type=int, default=48)
    arguments = parser.parse_args()

    engine = import_module(f"integrations.{arguments.name}.overhead")
    timings = measure(engine.contestants(SCHEMA, PROMPT, arguments.max_tokens), arguments.rounds)
    distribution = "llama-cpp-python" if arguments.name == "llamacpp" else arguments.name
    print(markdown(HEADER, [row(f"{distribution} {metadata.version(distribution)}", timings)]))
    first = (f"{name} {figure(own[0].outside_the_model)}" for name, own in timings.items())
    print(f"\nThe first round, with cold caches, in ms a token outside the model: {'; '.join(first)}")


if __name__ == "__main__":
    main()
