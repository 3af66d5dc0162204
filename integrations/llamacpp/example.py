"""Finishes a record on llama-cpp-python: python integrations/llamacpp/example.py MODEL.gguf

`python -m integrations.llamacpp.models` writes a small model, and prints its path.
"""

import sys

from llama_cpp import Llama
from pydantic import BaseModel

from lmfe_heal.integrations.llamacpp import wrap


class Person(BaseModel):
    name: str
    born: int


if len(sys.argv) != 2:
    sys.exit(__doc__)
llm = Llama(sys.argv[1], n_ctx=2048, verbose=False)

result = wrap(llm).generate('The mathematician Ada was born in 1815. {"name": "Ad', Person)
print(repr(result.value))
