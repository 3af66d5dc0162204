"""Finishes a record on ExLlamaV3: python integrations/exllamav3/example.py [MODEL_FOLDER]"""

import sys

from exllamav3 import Cache, Config, Generator, Model, Tokenizer
from huggingface_hub import snapshot_download
from pydantic import BaseModel

from lmfe_heal.integrations.exllamav3 import wrap


class Person(BaseModel):
    name: str
    born: int


if len(sys.argv) > 1:
    folder = sys.argv[1]
else:
    folder = snapshot_download(
        "HuggingFaceTB/SmolLM2-135M-Instruct", allow_patterns=["*.json", "*.safetensors"]
    )
config = Config.from_directory(folder)
model = Model.from_config(config)
cache = Cache(model, max_num_tokens=2048)
model.load()
generator = Generator(model, cache, Tokenizer.from_config(config))

result = wrap(generator).generate('The mathematician Ada was born in 1815. {"name": "Ad', Person)
print(repr(result.value))
