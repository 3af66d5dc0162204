from vllm.platforms.cpu import CpuPlatform


class Platform(CpuPlatform):
    @classmethod
    def import_kernels(cls):
        """The wheel has none for a CPU."""

    @classmethod
    def register_triton_kernel_overrides(cls):
        """These tune a compiler, and we interpret."""

    @classmethod
    def get_device_communicator_cls(cls):
        return "vllm.distributed.device_communicators.base_device_communicator.DeviceCommunicatorBase"

    @classmethod
    def check_and_update_config(cls, vllm_config):
        scheduler, parallel = vllm_config.scheduler_config, vllm_config.parallel_config
        # The CPU platform overrides both for speed. We keep what a GPU would get.
        chosen = scheduler.async_scheduling, parallel.distributed_executor_backend
        super().check_and_update_config(vllm_config)
        scheduler.async_scheduling, parallel.distributed_executor_backend = chosen
        parallel.worker_cls = "vllm_cpu_shim.worker.Worker"
        vllm_config.compilation_config.custom_ops = ["none"]
        vllm_config.kernel_config.enable_jit_warmup = False
