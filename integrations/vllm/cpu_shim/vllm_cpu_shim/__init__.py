"""Runs vLLM's CUDA wheel on a CPU, slowly. For tests only.

The front end, scheduler, model runner and sampler are vLLM's own, with their kernels in Triton's interpreter.
The wheel has no compiled CPU kernels, so `kernels` has those few in torch.
"""

import os

ENVIRONMENT = {
    "TRITON_INTERPRET": "1",
    "CUDA_VISIBLE_DEVICES": "",  # Or vLLM turns off a Triton that has no driver.
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",
    "TORCH_COMPILE_DISABLE": "1",
}


def activate():
    os.environ.update(ENVIRONMENT)
    return "vllm_cpu_shim.platform.Platform"
