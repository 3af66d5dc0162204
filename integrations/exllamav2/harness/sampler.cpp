// The part of ExLlamaV2's extension that its generators use on the CPU. The included files are the
// installed wheel's own, unmodified; one translation unit parses torch's headers only once.

#include "ext_sampling.cpp"
#include "cpp/generator.cpp"

// The engine's version lives in a file that needs CUDA.
static int64_t common_prefix_length(torch::Tensor page, torch::Tensor ids, int64_t limit) {
    auto left = page.accessor<int64_t, 2>(), right = ids.accessor<int64_t, 2>();
    int64_t length = 0;
    while (length < std::min(limit, ids.size(1)) && left[0][length] == right[0][length]) length++;
    return length;
}

PYBIND11_MODULE(exllamav2_ext, module) {
    module.def("apply_rep_penalty", &apply_rep_penalty);
    module.def("count_match", &common_prefix_length);
    module.def("fast_fadd_cpu", &fast_fadd_cpu);
    module.def("fast_fill_cpu_ones_bool", &fast_fill_cpu_ones_bool);
    module.def("logit_filter_exclusive", &logit_filter_exclusive);
    module.def("partial_strings_match", &partial_strings_match);
    module.def("sample_basic", &sample_basic);
}
