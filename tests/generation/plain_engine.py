"""The simplest engine: greedy, on a function from token ids to logits."""

import numpy as np

from lmfe_heal.generation.engine import Engine
from lmfe_heal.generation.wrapper import Wrapper


class PlainEngine(Engine):
    context_length, start_token_id = 4096, 1
    chat_template = "<|im_start|>"

    def __init__(self, vocabulary, predict, convert=np.asarray):
        self.vocabulary, self.predict, self.convert = vocabulary, predict, convert

    def render_chat(self, messages, *, add_generation_prompt, **_):
        turns = "".join(f"<|im_start|>{message['content']}<|im_end|>" for message in messages)
        return turns + "<|im_start|>" * add_generation_prompt

    def run(self, rows, options):
        for row in rows:
            row.allow_forcing()
            while not row.is_finished:
                if row.skip(row.skippable):
                    continue
                logits = np.asarray(self.predict(tuple(row.ids)))
                row.observe(self.convert(logits))
                allowed = row.allowed_tokens()
                row.accept(allowed[logits[allowed].argmax()])
            yield

    def score(self, probes, options):
        for probe in probes:
            probe.keep(self.predict(tuple(probe.ids)))

    def randomness(self, options):
        return None


def plain(vocabulary, predict, **options):
    return Wrapper(PlainEngine(vocabulary, predict, **options))
