"""From parser states to masks over a vocabulary."""

from lmfe_heal.masking.matcher import Matcher

__all__ = ["Matcher"]
