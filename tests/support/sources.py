"""Where the real tokenizers that the tests use come from."""

from importlib.util import find_spec
from pathlib import Path

GPT2 = "openai-community/gpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
T5 = "google-t5/t5-small"
XLM_R = "FacebookAI/xlm-roberta-base"


def mistral_file(name="tokenizer.model.v1"):
    """A tokenizer file that ships in the mistral-common package."""
    return Path(find_spec("mistral_common").origin).parent / "data" / name
