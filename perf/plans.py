"""How much of each part a whole run does."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from lmfe_heal.cli.timing.engines import ENGINES
from perf.corpus import Sample
from perf.vocabularies import LOSSY, NAMES


class Tier(NamedTuple):
    """Peers that can afford the same sample. This library runs on it too, in a process of its own."""

    peers: tuple[str, ...]
    share: float
    timeout: float

    @property
    def sample(self) -> Sample:
        return Sample(share=self.share)


@dataclass(frozen=True)
class Plan:
    tiers: tuple[Tier, ...]
    vocabularies: tuple[str, ...]
    repeats: int
    scaling_timeout: float
    batches: tuple[int, ...]
    pairs: int
    seeds: int
    combinators_share: float


_QUICKER = ("xgrammar-dynamic", "glrmask-fast-masks", "glrmask-fast-compile")
_SLOWER = ("xgrammar", "outlines-core", "lm-format-enforcer")
# Without its slices llguidance only starts sooner.
STEPPING = tuple(engine for engine in ENGINES if engine != "llguidance-unsliced")

PLANS = {
    "short": Plan(
        tiers=(Tier(("llguidance",), 1, 20), Tier(_QUICKER, 0.02, 5), Tier(_SLOWER, 0.003, 4)),
        vocabularies=("mistral-v1", "smollm2", "llama3", "llama4", "gemma4"),
        repeats=3,
        scaling_timeout=2,
        batches=(1, 16, 256),
        pairs=6,
        seeds=3,
        combinators_share=0.1,
    ),
    "long": Plan(
        tiers=(Tier(("llguidance", *_QUICKER), 1, 60), Tier(_SLOWER, 0.1, 60)),
        vocabularies=tuple(name for name in NAMES if name not in LOSSY),
        repeats=9,
        scaling_timeout=60,
        batches=(1, 4, 16, 64, 256),
        pairs=50,
        seeds=10,
        combinators_share=1,
    ),
}
SHORT = PLANS["short"]
