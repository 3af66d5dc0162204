"""Empties every cache, as a lack of room would in time."""

import pytest

from lmfe_heal import caching


def empty_all():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(caching, "CAPACITY", -1)
        caching.make_room()
    while caching.chores:
        caching.make_room()
