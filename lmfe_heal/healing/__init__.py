"""Prompts that stop inside a token, or inside the output."""

from lmfe_heal.healing.healed import Healed, heal, seam_of

__all__ = ["Healed", "heal", "seam_of"]
