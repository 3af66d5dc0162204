import torch
from vllm import _cpu_ops
from vllm.model_executor.layers import utils as layers
from vllm.v1.attention.backends import cpu_attn
from vllm.v1.sample.ops import topk_topp_sampler
from vllm.v1.worker.cpu_worker import CPUWorker
from vllm.v1.worker.gpu.sample import sampler

from vllm_cpu_shim import interpreter, kernels


class Worker(CPUWorker):
    def __init__(self, *args, **kwargs):
        interpreter.adjust()
        torch.ops._C.init_cpu_memory_env = lambda nodes: None
        layers.check_cpu_sgl_kernel = lambda *args: False
        cpu_attn._get_attn_isa = lambda *args: "vec"
        _cpu_ops.cpu_attn_get_scheduler_metadata = lambda **_: None
        _cpu_ops.cpu_attn_reshape_and_cache = kernels.write_cache
        _cpu_ops.cpu_attention_with_kv_cache = kernels.attend
        topk_topp_sampler.HAS_TRITON = False
        topk_topp_sampler.apply_top_k_top_p_cpu = topk_topp_sampler.apply_top_k_top_p_pytorch
        sampler.gumbel_sample = kernels.sample
        super().__init__(*args, **kwargs)
