"""Finishes a record on vLLM: python integrations/vllm/example.py [MODEL | SERVER_URL]"""

import sys

from pydantic import BaseModel

from lmfe_heal.integrations.vllm import wrap


class Person(BaseModel):
    name: str
    born: int


def load(name):
    if name.startswith(("http://", "https://")):
        return wrap(name)
    from vllm import LLM

    llm = LLM(name, dtype="float32", max_model_len=1024, enforce_eager=True, kv_cache_memory_bytes=1 << 27)
    return wrap(llm)


if __name__ == "__main__":  # vLLM starts processes that import this file.
    model = load(sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct")
    result = model.generate('The mathematician Ada was born in 1815. {"name": "Ad', Person)
    print(repr(result.value))
