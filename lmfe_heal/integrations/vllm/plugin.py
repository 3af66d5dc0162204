"""The logits processor. A command that names it must still start a version that we don't support."""

from contextlib import suppress
from importlib import import_module
from typing import Any

from lmfe_heal.integrations.versions import EngineVersionError, require_version
from lmfe_heal.integrations.vllm.registration import SUPPORTED
from lmfe_heal.serving.arguments import ours

_INTERFACES = ("vllm.v1.sample.logits_processor", "vllm.v1.worker.gpu.sample.logits_processor")
"""Of the older runner and the newer. 0.31 to 0.33 have both, and each takes only its own kind."""


def _refusing(reason: str) -> type:
    """A processor that changes no logits, and refuses the requests that ask for it."""
    interfaces = []
    for place in _INTERFACES:
        with suppress(ImportError, AttributeError):
            interfaces.append(import_module(place).LogitsProcessor)

    class Refusing(*interfaces):  # type: ignore[misc]
        def __init__(self, *_: Any, **__: Any) -> None:
            pass

        @classmethod
        def validate_params(cls, sampling_params: Any) -> None:
            if ours(sampling_params.extra_args):
                raise ValueError(f"lmfe-heal: {reason}")

        def add_request(self, *_: Any) -> bool:
            return False

        def is_argmax_invariant(self) -> bool:
            return True

        def update_state(self, _: Any) -> None:
            pass

        def apply(self, logits: Any, *_: Any) -> Any:
            return logits

    return Refusing


def _processor() -> type:
    try:
        require_version("vllm", SUPPORTED)
    except EngineVersionError as error:
        if error.found is None:
            raise
        return _refusing(str(error))
    from lmfe_heal.integrations.vllm import front_end
    from lmfe_heal.integrations.vllm.processor import Processor

    front_end.install()
    return Processor


LogitsProcessor = _processor()
