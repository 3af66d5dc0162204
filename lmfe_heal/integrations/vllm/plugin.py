"""What vLLM loads. It loads every installed plug-in, so a version that we don't support must still start."""

from importlib import import_module
from typing import Any

from lmfe_heal.integrations.versions import EngineVersionError, require_version
from lmfe_heal.serving.arguments import ours

SUPPORTED = ">=0.35,<0.36"


def _refusing(reason: str) -> type:
    """A processor that changes no logits, and refuses the requests that ask for it."""
    try:
        interface = import_module("vllm.v1.sample.logits_processor").LogitsProcessor  # Before 0.34.
    except (ImportError, AttributeError):
        interface = import_module("vllm.v1.worker.gpu.sample.logits_processor").LogitsProcessor

    class Refusing(interface):  # type: ignore[misc,valid-type]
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
