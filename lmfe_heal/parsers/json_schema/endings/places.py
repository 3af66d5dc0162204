"""The path of the value that a JSON state is in, such as `$.people[*].name`."""

from __future__ import annotations

import json

from lmfe_heal.parsers.json_schema.endings.containers import OpenObject
from lmfe_heal.parsers.json_schema.states.lexing import Follow, JsonState
from lmfe_heal.parsers.json_schema.states.objects import _Member
from lmfe_heal.parsers.json_schema.states.plain_objects import _PlainMember
from lmfe_heal.parsers.json_schema.states.slots import RootSlot, Slot
from lmfe_heal.parsers.json_schema.states.string_sets import _StringSet
from lmfe_heal.parsers.places import place_of


def slots_around(follow: Follow) -> list[Slot]:
    """The innermost first, and the root's last."""
    slot = follow.outer if isinstance(follow, OpenObject | _StringSet) else follow
    slots = []
    while isinstance(slot, Slot):
        slots.append(slot)
        slot = slot.outer  # type: ignore[assignment]
    return slots


def _segment(slot: Slot) -> str:
    if isinstance(slot, _Member | _PlainMember):
        key = slot._key
        return f".{key}" if key.isidentifier() else f"[{json.dumps(key, ensure_ascii=False)}]"
    # Items that are alike share their states, so no index is known.
    return "$" if isinstance(slot, RootSlot) else "[*]"


@place_of.register
def _(state: JsonState) -> str:
    path = "".join(map(_segment, reversed(slots_around(state.follow))))
    if isinstance(state.follow, _StringSet):
        return f"{path}[*]"
    return f"{path} (key)" if isinstance(state.follow, OpenObject) else path
