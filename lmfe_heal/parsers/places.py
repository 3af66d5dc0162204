"""Where in its output a state stands, in words for a person. Each kind of state registers its own."""

from __future__ import annotations

from functools import singledispatch

from lmfe_heal.parsers.protocol import State
from lmfe_heal.parsers.states import PendingState


@singledispatch
def place_of(state: State) -> str:
    return ""


@place_of.register
def _(state: PendingState) -> str:
    return place_of(state.then)
