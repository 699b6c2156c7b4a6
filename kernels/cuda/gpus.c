#include "kernels/cuda/gpus.h"

#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/text.h"

static const ls_gpu gpus[] = {
    {"t4", "Tesla T4", 75, 15110, 40, 16, 1024, 65536, 0, 4, 1590, 5001, 8.1, 0, 65, 320},
    {"v100", "Tesla V100 16GB", 70, 16144, 80, 32, 2048, 98304, 0, 6, 1530, 877, 15.7, 0, 125, 900},
    {"l4", "NVIDIA L4", 89, 22478, 58, 24, 1536, 101376, 1024, 48, 2040, 6251, 30.3, 60, 121, 300},
    {"a10g", "NVIDIA A10G", 86, 22502, 80, 16, 1536, 101376, 1024, 6, 1710, 6251, 35, 35, 70, 600},
    {"a100", "NVIDIA A100 80GB", 80, 81050, 108, 32, 2048, 166912, 1024, 40, 1410, 1593, 19.5, 156,
     312, 2039},
    {"h100", "NVIDIA H100 80GB", 90, 81008, 132, 32, 2048, 232448, 1024, 50, 1980, 2619, 67, 495,
     989, 3350},
    {"h200", "NVIDIA H200", 90, 143000, 132, 32, 2048, 232448, 1024, 50, 1980, 3201, 67, 495, 989,
     4800},
};

static void rate_as(ls_device_facts *facts, const ls_gpu *gpu) {
    facts->peak_operations[LS_FP32] = 1e12 * gpu->fp32;
    facts->peak_operations[LS_TF32] = 1e12 * gpu->tf32;
    facts->peak_operations[LS_MIXED_BF16] = facts->peak_operations[LS_MIXED_FP16] =
        1e12 * gpu->half;
    facts->peak_traffic = 1e9 * gpu->bandwidth;
}

void ls_rate_gpu(ls_device_facts *facts, int capability, int processors) {
    for (const ls_gpu *gpu = gpus; gpu < gpus + LS_COUNT(gpus); gpu++)
        if (gpu->capability == capability && gpu->processors == processors &&
            llabs(facts->total_bytes / LS_MIB - gpu->usable_mib) < gpu->usable_mib / 10)
            rate_as(facts, gpu);
}

int ls_assume_gpu(const ls_gpu **gpu, ls_device_facts *facts, const ls_device_request *request,
                  ls_error *err) {
    char known[128] = "";
    for (const ls_gpu *next = gpus; next < gpus + LS_COUNT(gpus); next++) {
        ls_append(known, sizeof known, "%s%s", *known ? ", " : "", next->key);
        if (strcasecmp(next->key, request->deviceless) != 0) continue;
        int64_t usable = next->usable_mib * LS_MIB;
        *gpu = next;
        *facts = (ls_device_facts){.total_bytes = usable, .free_bytes = usable};
        snprintf(facts->name, sizeof facts->name, "%s", next->name);
        rate_as(facts, next);
        return ls_complete_gpu_facts(facts, next->capability, request->precision, err);
    }
    return LS_REFUSE(err, "unknown GPU '%s'; choose one of %s", request->deviceless, known);
}

int ls_complete_gpu_facts(ls_device_facts *facts, int capability, ls_precision precision,
                          ls_error *err) {
    facts->library_bytes = LS_CONTEXT_BYTES + LS_CUDNN_AND_NCCL_BYTES;
    facts->host_library_bytes = 1536 * LS_MIB;
    facts->host_kernel_bytes = 256 * LS_KIB;
    /* Tensor cores read 16 bytes of channels at a time. */
    facts->channel_multiple = 16 / ls_dtype_bytes(ls_activation_dtype(precision));
    facts->one_reordering = facts->adds_to_dx = facts->merges_launches = true;
    facts->narrows_dw = ls_activation_dtype(precision) != LS_F32;
    facts->has_tf32 = capability >= 80;
    if (facts->has_tf32 || precision == LS_FP32 || precision == LS_MIXED_FP16) return 0;
    return LS_REFUSE(err,
                     "precision %s needs a GPU of compute capability 8.0 or more, and the %s has "
                     "%d.%d; use precision=fp16 or precision=fp32",
                     ls_precision_name(precision), facts->name, capability / 10, capability % 10);
}

int64_t ls_assumed_workspace(const ls_kernel_desc *desc, int64_t limit) {
    int64_t tensors = ls_argument_bytes(desc, LS_X) + ls_argument_bytes(desc, LS_Y) +
                      ls_argument_bytes(desc, LS_W);
    return ls_min(limit, 2 * tensors);
}

void ls_warn_of_assumed_workspace(ls_device_facts *facts, const char *because) {
    snprintf(facts->warning, sizeof facts->warning,
             "%s, so this plan bounds each convolution's workspace by twice the size of its "
             "input, output and weights, or by `workspace` if that is less",
             because);
}
