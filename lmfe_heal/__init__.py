"""Make a language model write valid JSON or match a regex, even when the prompt stops mid-word."""

from lmfe_heal.healing import Healed, heal
from lmfe_heal.masking.logits import apply_bitmask, fill_bitmasks
from lmfe_heal.vocabulary import Vocabulary

__all__ = ["Healed", "Vocabulary", "apply_bitmask", "fill_bitmasks", "heal"]
