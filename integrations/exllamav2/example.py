"""Finishes a record on ExLlamaV2: python integrations/exllamav2/example.py [MODEL_FOLDER]"""

import sys

from exllamav2 import ExLlamaV2, ExLlamaV2Cache, ExLlamaV2Config, ExLlamaV2Tokenizer
from exllamav2.generator import ExLlamaV2DynamicGenerator
from huggingface_hub import snapshot_download
from pydantic import BaseModel

from lmfe_heal.integrations.exllamav2 import wrap


class Person(BaseModel):
    name: str
    born: int


if len(sys.argv) > 1:
    folder = sys.argv[1]
else:
    folder = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]
    )
config = ExLlamaV2Config(folder)
model = ExLlamaV2(config)
cache = ExLlamaV2Cache(model, max_seq_len=2048, lazy=True)
model.load_autosplit(cache)
# With flash-attn installed, leave out the last two arguments to run jobs in batches.
generator = ExLlamaV2DynamicGenerator(model, cache, ExLlamaV2Tokenizer(config), paged=False, max_batch_size=1)

result = wrap(generator).generate('The mathematician Ada was born in 1815. {"name": "Ad', Person)
print(repr(result.value))
