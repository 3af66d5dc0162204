import math

from lmfe_heal import Limits

UNTIMED = Limits(max_step_seconds=math.inf)
"""For inputs that a slow machine might otherwise refuse."""
