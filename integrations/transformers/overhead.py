"""This engine's part in `python -m perf.engines transformers`. All contestants go through `generate`."""

from contextlib import contextmanager
from importlib.util import find_spec

from transformers import AutoModelForCausalLM, AutoTokenizer

from integrations.timing import Stopwatch
from integrations.transformers.models import on_gpu
from lmfe_heal import Vocabulary
from lmfe_heal.integrations.transformers import TokenEnforcerLogitsProcessor, wrap
from tests.support.sources import SMOLLM2


def contestants(schema, prompt, max_tokens):
    model = AutoModelForCausalLM.from_pretrained(SMOLLM2, dtype="float32")
    tokenizer = AutoTokenizer.from_pretrained(SMOLLM2)
    vocabulary, inputs = Vocabulary.from_tokenizer(tokenizer), tokenizer(prompt, return_tensors="pt")
    in_model = Stopwatch(model, "forward")

    def generate(*processors):
        ids = model.generate(**inputs, logits_processor=list(processors), max_new_tokens=max_tokens)
        return ids.shape[1] - inputs.input_ids.shape[1], in_model.take()

    found = {
        "bare": generate,
        "lmfe-heal": lambda: generate(TokenEnforcerLogitsProcessor(schema, vocabulary)),
    }
    if find_spec("xgrammar"):
        import xgrammar
        from xgrammar.contrib.hf import LogitsProcessor

        compiler = xgrammar.GrammarCompiler(xgrammar.TokenizerInfo.from_huggingface(tokenizer))
        found["XGrammar"] = lambda: generate(LogitsProcessor(compiler.compile_json_schema(schema)))
    return found


@contextmanager
def contestants_on_gpu(folder):
    """For `perf.gpu`: the bare engine, as a function of prompts and a number of steps, and `wrap`."""
    model, tokenizer = on_gpu(folder)

    def bare(prompts, steps):
        inputs = tokenizer(prompts, padding=True, return_tensors="pt").to(model.device)
        model.generate(**inputs, max_new_tokens=steps, eos_token_id=None).tolist()

    yield bare, wrap(model, tokenizer)
