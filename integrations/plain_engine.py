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
        while True:
            for row in rows:
                while row.skippable:
                    row.skip(row.skippable)
            if not (rows := [row for row in rows if not row.is_finished]):
                return
            for row, logits in zip(rows, self.logits_for(rows), strict=True):
                row.observe(self.convert(logits))
                allowed = row.allowed_tokens()
                row.accept(allowed[logits[allowed].argmax()])
            yield

    def score(self, probes, options):
        for probe, logits in zip(probes, self.logits_for(probes), strict=True):
            probe.keep(logits)

    def logits_for(self, rows):
        return [self.predict(tuple(row.ids)) for row in rows]

    def randomness(self, options):
        return None


def plain(vocabulary, predict, **options):
    return Wrapper(PlainEngine(vocabulary, predict, **options))
