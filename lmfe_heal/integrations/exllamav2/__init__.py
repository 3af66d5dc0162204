"""The adapter for ExLlamaV2."""

from lmfe_heal.integrations.exllamav2.engines import wrap
from lmfe_heal.integrations.exllamav2.filter import ExLlamaV2TokenEnforcerFilter

__all__ = ["ExLlamaV2TokenEnforcerFilter", "wrap"]
