"""A quick engine for tests. As a program it is `lmfe-heal`, killed at the moment that is named first."""

import os
import signal
import sys
from pathlib import Path

import numpy as np

from lmfe_heal import Vocabulary
from lmfe_heal.cli import main, models
from lmfe_heal.generation.engine import Engine
from lmfe_heal.generation.row import mask_rows
from lmfe_heal.generation.wrapper import Wrapper
from tests.support.sources import SMOLLM2


class Echo(Engine):
    """Wants to write what its prompt has between « and », or after a prefill the value's text alone."""

    context_length, start_token_id = 4096, 1
    chat_template = "<|im_start|>"

    def __init__(self, vocabulary):
        self.vocabulary = vocabulary
        self.prompts, self.batch_sizes = [], []

    def load(self, *_):
        return Wrapper(self)

    def render_chat(self, messages, *, add_generation_prompt, tools=None):
        turns = "".join(f"<|im_start|>{message['content']}<|im_end|>" for message in messages)
        return turns + "<|im_start|>" * add_generation_prompt

    def run(self, rows, options):
        self.batch_sizes.append(len(rows))
        pieces = self.vocabulary.pieces
        for row in rows:
            prompt = b"".join(pieces[token] or b"" for token in row.ids) + row.healed.pending
            self.prompts.append(prompt.decode())
            wanted = self.prompts[-1].partition("«")[2].partition("»")[0]
            rest = (
                row.healed.pending + wanted.removeprefix('{"said": "' if row.healed.prefill else "").encode()
            )
            while not row.is_finished:
                logits = np.zeros((1, len(pieces)), np.float32)
                for rank, token in enumerate(self.vocabulary._tree.prefixes_of(rest), 1):
                    logits[0, token] = rank
                mask_rows([row], logits)
                token = int(logits.argmax())
                row.accept(token)
                rest = rest.removeprefix(pieces[token] or b"")
            yield

    def score(self, probes, options):
        raise NotImplementedError

    def randomness(self, options):
        return None


def die():
    os.kill(os.getpid(), signal.SIGKILL)


class Doomed(Echo):
    def run(self, rows, options):
        if self.batch_sizes:
            die()
        return super().run(rows, options)


if __name__ == "__main__":
    moment, replace = sys.argv.pop(1), Path.replace
    models.load = (Doomed if moment == "second-batch" else Echo)(Vocabulary.load(SMOLLM2)).load
    if moment == "before-renaming":
        Path.replace = lambda *paths: die()
    if moment == "after-renaming":
        Path.replace = lambda *paths: (replace(*paths), die())
    sys.exit(main())
