"""The tokens that a matcher has taken, as a linked list that its copies share."""

from __future__ import annotations

from lmfe_heal.masking.steps import Step

History = tuple[Step | None, int, "History"] | None
"""The step before the last token, that token, and what came earlier."""

_STEPS_KEPT = 64


def entries(history: History) -> list[tuple[Step | None, int]]:
    """The last first."""
    found = []
    while history is not None:
        step, token, history = history
        found.append((step, token))
    return found


def thinned(history: History) -> History:
    """Without all but its last steps. A step can be as large as the schema, and a token can find it again."""
    thin: History = None
    for age, (step, token) in reversed(list(enumerate(entries(history)))):
        thin = (step if age < _STEPS_KEPT else None, token, thin)
    return thin
