"""What a plain install must do: heal a prompt and mask a whole output, on a real tokenizer, with no torch."""

import importlib.util
import random

from pydantic import BaseModel

from lmfe_heal import JsonSchemaParser, Vocabulary, heal


class Person(BaseModel):
    name: str
    born: int


assert importlib.util.find_spec("torch") is None
vocabulary = Vocabulary.load("HuggingFaceTB/SmolLM2-135M-Instruct")
healed = heal('Grace Hopper, as JSON: {"name": "Grace Hopp', vocabulary, JsonSchemaParser(Person))
assert healed.pending and healed.prefill == '{"name": "Grace Hopp'

matcher, written, chance = healed.matcher(max_tokens=24), b"", random.Random(0)
while not matcher.can_end():
    token = chance.choice(matcher.allowed_tokens())
    matcher.advance(token)
    written += vocabulary.pieces[token]
assert written.startswith(healed.pending)
person = Person.model_validate_json(healed.prefill + written.removeprefix(healed.pending).decode())
assert person.name.startswith("Grace Hopp")
