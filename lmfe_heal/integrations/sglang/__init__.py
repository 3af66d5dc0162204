"""The adapter for SGLang: a grammar backend, which `--grammar-backend lmfe-heal` chooses."""

from typing import Any

from lmfe_heal.integrations.versions import require_version

__all__: list[str] = []

NAME = "lmfe-heal"
SUPPORTED = ">=1.0.1,<1.1"


def register() -> None:
    """The entry point. It harms no version: it only adds a name, and SGLang logs its errors and goes on."""
    from sglang.srt.constrained.base_grammar_backend import register_grammar_backend
    from sglang.srt.server_args import add_grammar_backend_choices

    register_grammar_backend(NAME, _create_backend)
    add_grammar_backend_choices([NAME])


def _create_backend(*arguments: Any) -> Any:
    require_version("sglang", SUPPORTED)
    from lmfe_heal.integrations.sglang.backend import create_backend

    return create_backend(*arguments)
