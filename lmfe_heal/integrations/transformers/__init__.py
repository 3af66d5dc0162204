"""The adapter for transformers."""

from lmfe_heal.integrations.transformers.engine import wrap

__all__ = ["wrap"]
