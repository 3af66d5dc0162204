"""The loops over tokens, tree nodes and mask words: in C where it was built, else in Python."""

import os
from importlib.util import find_spec
from typing import TYPE_CHECKING

from lmfe_heal.kernel import bpe_twin, engine_twin, logits_twin, twin
from lmfe_heal.kernel.twin import Bitmask as Bitmask
from lmfe_heal.kernel.twin import Buffer as Buffer

IS_NATIVE = os.environ.get("LMFE_HEAL_KERNEL") != "python" and find_spec(f"{__name__}._native") is not None

if TYPE_CHECKING or not IS_NATIVE:
    _loops, _bpe, _engine, _logits = twin, bpe_twin, engine_twin, logits_twin
else:
    from lmfe_heal.kernel import _native

    _loops = _bpe = _engine = _logits = _native

advance = _engine.advance
allowed = _engine.allowed
bpe = _bpe.bpe
build_tree = _loops.build_tree
concatenate = _loops.concatenate
descend = _loops.descend
feed = _engine.feed
fill = _loops.fill
mask_logits = _logits.mask_logits
pack = _loops.pack
shielded = _loops.shielded
stamp = _loops.stamp if hasattr(_loops, "stamp") else twin.stamp  # Not in C on Windows.
suffixes_below = _loops.suffixes_below
tokens_below = _loops.tokens_below
walk = _loops.walk
