"""Prompts that stop inside a token, or inside the output."""

from lmfe_heal.healing.healed import Healed, heal, images_of, seam_of

__all__ = ["Healed", "heal", "images_of", "seam_of"]
