"""The `exact` mode: picks a branch of the covering tree by the model's own probability.

Masking step by step commits to a first token before it is known how likely the rest of the prompt is
after it. Here each branch is weighed whole. The model is then given the chosen branch and samples its
leaf, so the completion comes from the model conditioned on the prompt's text.
"""

import random
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from lmfe_heal.errors import GenerationError, LimitError
from lmfe_heal.healing.branches import Branch, Ids, Path, every_spelling
from lmfe_heal.healing.healed import Healed, Seam, seam_of
from lmfe_heal.healing.rollback import spell
from lmfe_heal.healing.steps import BranchStep, plain_step

MOST_PATHS = 512


class Weighing:
    """A prompt healed with `cover`, waiting for the model's logits. An engine may be awaited in between."""

    def __init__(self, healed: Healed) -> None:
        self._healed = healed
        self._leaves = _leaves_by_path(seam_of(healed)) if healed.pending else {}

    @property
    def paths(self) -> list[Path]:
        """What to append to `input_ids`, for one forward pass each. A path comes after its own prefixes."""
        has_choice = sum(leaves.size > 0 for leaves in self._leaves.values()) > 1
        return list(self._leaves) if has_choice else []

    def choose(self, logits: Iterable[ArrayLike], rng: random.Random | None) -> Healed:
        """Takes the logits after each of the `paths`. Without `rng`, the likeliest sequence wins."""
        healed = replace(self._healed, mode="exact")
        if not self.paths:
            return healed
        weights = self.log_weights(logits, best_leaf_only=rng is None)
        highest = max(weights.values())
        if not np.isfinite(highest) or np.isnan(list(weights.values())).any():
            raise GenerationError("the model gives the prompt's own text no probability", setting="heal")
        if rng is None:
            path = max(weights, key=weights.__getitem__)
        else:
            [path] = rng.choices(list(weights), [np.exp(weight - highest) for weight in weights.values()])
        return replace(
            healed,
            input_ids=[*healed.input_ids, *path],
            pending=healed.pending[len(spell(path, seam_of(healed).vocabulary)) :],
            _branch=Branch(self._leaves[path]),
            _rolled_back=healed._rolled_back - len(path),
        )

    def log_weights(self, logits: Iterable[ArrayLike], *, best_leaf_only: bool = False) -> dict[Path, float]:
        """For each path with leaves, the log probability that the model writes it and then one of them."""
        reached: dict[Path, float] = {(): 0.0}
        weights = {}
        for path, row in zip(self._leaves, logits, strict=True):
            scores = np.asarray(row, np.float64).reshape(-1)
            before = reached[path] - _log_sum(scores)
            for child in self._leaves:
                if child and child[:-1] == path:
                    reached[child] = before + scores[child[-1]]
            if (leaves := scores[self._leaves[path]]).size:
                weights[path] = before + (leaves.max() if best_leaf_only else _log_sum(leaves))
        return weights


def _leaves_by_path(seam: Seam) -> dict[Path, Ids]:
    vocabulary = seam.vocabulary
    plain = plain_step(seam.pending, seam.state, seam.parser, vocabulary)
    root = BranchStep(plain, seam.pending, seam.branch or every_spelling(seam.pending, vocabulary))
    run = plain.masks.tables.run
    steps: list[tuple[Path, BranchStep]] = [((), root)]
    for path, step in steps:
        steps += [((*path, token), child) for token, child in run(step.inner, vocabulary).items()]
        if len(steps) > MOST_PATHS:
            raise LimitError(
                f'{seam.pending[-40:]!r} has too many spellings to weigh; use heal="cover"',
                limit="exact_paths",
                value=MOST_PATHS,
            )
    return {path: run(step.leaves, vocabulary) for path, step in steps}


def _log_sum(scores: np.ndarray) -> float:
    highest = scores.max()
    return float(highest + np.log(np.exp(scores - highest).sum()) if np.isfinite(highest) else highest)
