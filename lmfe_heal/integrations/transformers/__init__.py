"""The adapter for transformers."""

from lmfe_heal.integrations.versions import require_version

require_version("transformers", ">=5,<6")

from lmfe_heal.integrations.transformers.engine import wrap  # noqa: E402
from lmfe_heal.integrations.transformers.processor import TokenEnforcerLogitsProcessor  # noqa: E402

__all__ = ["TokenEnforcerLogitsProcessor", "wrap"]
