"""This engine's part in `python -m perf.engines vllm`.

There is no peer. lm-format-enforcer has no plug-in for this vLLM, and vLLM's own structured outputs mask in a
Triton kernel, which on a CPU is interpreted.
"""

from time import perf_counter

from huggingface_hub import snapshot_download

from integrations.vllm import engines
from tests.support.sources import SMOLLM2


def contestants(schema, prompt, max_tokens):
    llm = engines.start(snapshot_download(SMOLLM2, allow_patterns=["*.json", "model.safetensors"]))
    runner, in_model = engines.runner_of(llm), []

    def timed(method):
        def run(*args, **keywords):
            start = perf_counter()
            result = method(*args, **keywords)
            in_model.append(perf_counter() - start)
            return result

        return run

    def complete(extra_args=None):
        from vllm import SamplingParams

        in_model.clear()
        params = SamplingParams(temperature=0, max_tokens=max_tokens, extra_args=extra_args)
        [request] = llm.generate(prompt, params, use_tqdm=False)
        # A GPU works on after the calls return.
        return len(request.outputs[0].token_ids), sum(in_model) if runner.device.type == "cpu" else None

    runner.execute_model = timed(runner.execute_model)
    runner.postprocess_sampled = timed(runner.postprocess_sampled)
    runner.model_state.compute_sample_logits = timed(runner.model_state.compute_sample_logits)
    return {"bare": complete, "lmfe-heal": lambda: complete({"lmfe_heal_schema": schema})}
