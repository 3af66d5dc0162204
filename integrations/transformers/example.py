"""Finishes a record on transformers: python integrations/transformers/example.py [MODEL]"""

import sys

import torch
from pydantic import BaseModel
from transformers import AutoModelForCausalLM, AutoTokenizer

from lmfe_heal.integrations.transformers import wrap


class Person(BaseModel):
    name: str
    born: int


name = sys.argv[1] if len(sys.argv) > 1 else "HuggingFaceTB/SmolLM2-135M-Instruct"
model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)

result = wrap(model, AutoTokenizer.from_pretrained(name)).generate(
    'The mathematician Ada was born in 1815. {"name": "Ad', Person
)
print(repr(result.value))
