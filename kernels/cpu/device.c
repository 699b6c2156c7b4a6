/* device.c: what this processor can do, and what using it costs. */
#include "kernels/cpu/device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define LIBRARY_BYTES (3 * LS_MIB) /* oneDNN's tables, and the pages of code that get used */
#define THREAD_BYTES LS_MIB        /* the stack that the program asks OpenMP for */
#define BF16_BYTES (3 * LS_MIB)    /* more pages of its code, where it runs bf16 */
/* oneDNN generates about 200 KiB of code for a convolution, but some variants give it few. */
#define KERNEL_BYTES(uses_onednn) ((uses_onednn) ? 200 * LS_KIB : 32 * LS_KIB)

static const ls_loops *loops_for(ls_isa isa, ls_precision precision) {
    bool bf16 = precision == LS_MIXED_BF16;
#ifdef __x86_64__
    if (isa == LS_ISA_AMX && bf16) return &ls_amx_loops;
    if (isa == LS_ISA_AVX512_BF16 && bf16) return &ls_avx512_bf16_loops;
    if (isa >= LS_ISA_AVX512) return bf16 ? &ls_emulated_bf16_loops : &ls_avx512_loops;
    if (isa == LS_ISA_AVX2 && !bf16) return &ls_avx2_loops;
#endif
    (void)isa;
    return bf16 ? NULL : &ls_portable_loops;
}

static void read_name(char *name, size_t size) {
    snprintf(name, size, "CPU");
    FILE *file = fopen("/proc/cpuinfo", "r");
    if (!file) return;
    char line[256], model[128];
    while (fgets(line, sizeof line, file))
        if (sscanf(line, "model name : %127[^\n]", model) == 1) {
            snprintf(name, size, "%s", model);
            break;
        }
    fclose(file);
}

static const char *warning_for(ls_isa isa, ls_precision precision) {
    if (precision == LS_TF32) return "a CPU has no tf32, so this runs in fp32";
    if (precision == LS_MIXED_BF16 && isa < LS_ISA_AVX512_BF16)
        return "this processor only emulates bf16, so precision=fp32 is faster";
    return "";
}

int ls_cpu_open(ls_device **device, ls_device_facts *facts, const ls_device_request *request,
                ls_error *err) {
    *device = NULL;
    if (request->precision == LS_MIXED_FP16)
        return LS_REFUSE(err, "precision: fp16 needs a GPU; on a CPU use fp32 or bf16");
    ls_isa isa = ls_isa_in_use();
    const ls_loops *loops = loops_for(isa, request->precision);
    if (!loops)
        return LS_REFUSE(err, "precision: bf16 needs a processor with AVX-512, which this one "
                              "lacks; use fp32");

    int threads = (int)ls_max(request->threads, 1);
    bool uses_onednn = isa >= LS_ISA_AVX512 && !loops->tiled;
    int64_t library_bytes =
        LIBRARY_BYTES + (uses_onednn && request->precision == LS_MIXED_BF16) * BF16_BYTES;
    *facts = (ls_device_facts){.host_library_bytes = library_bytes,
                               .host_thread_bytes = THREAD_BYTES,
                               .host_kernel_bytes = KERNEL_BYTES(uses_onednn),
                               .channel_multiple = 1};
    read_name(facts->name, sizeof facts->name);
    char version[64];
    ls_onednn_version(version, sizeof version);
    snprintf(facts->versions, sizeof facts->versions, "%s, %s", version, loops->name);
    snprintf(facts->warning, sizeof facts->warning, "%s", warning_for(isa, request->precision));

    if (!(*device = malloc(sizeof **device))) return LS_FAIL(err, "no memory left for a device");
    **device =
        (ls_device){.loops = loops, .threads = threads, .banned_engines = request->banned_engines};
    return ls_onednn_open(&(*device)->engine, err);
}

void ls_cpu_close(ls_device *device) {
    if (device) ls_onednn_close(device->engine);
    free(device);
}
