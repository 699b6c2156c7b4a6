#include "kernels/cpu/isa.h"

#include <dnnl.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#ifdef __x86_64__
#include <sys/syscall.h>
#include <unistd.h>
#endif

static const struct {
    const char *name;
    dnnl_cpu_isa_t in_onednn;
} sets[LS_ISAS] = {
    {"SSE41", dnnl_cpu_isa_sse41},
    {"AVX", dnnl_cpu_isa_avx},
    {"AVX2", dnnl_cpu_isa_avx2},
    {"AVX512_CORE", dnnl_cpu_isa_avx512_core},
    {"AVX512_CORE_BF16", dnnl_cpu_isa_avx512_core_bf16},
    {"AVX512_CORE_AMX", dnnl_cpu_isa_avx512_core_amx},
};

const char *ls_isa_name(ls_isa isa) {
    return sets[isa].name;
}

/* Asking oneDNN would fix its choice, before the ranks have agreed on one. */
static ls_isa isa_of_processor(void) {
#ifdef __x86_64__
    enum { REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 }; /* older headers of Linux lack them */
    if (!__builtin_cpu_supports("avx")) return LS_ISA_OTHER;
    if (!__builtin_cpu_supports("avx2")) return LS_ISA_AVX;
    if (!__builtin_cpu_supports("avx512bw")) return LS_ISA_AVX2; /* which comes with DQ and VL */
    if (!__builtin_cpu_supports("avx512bf16")) return LS_ISA_AVX512;
    return syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) ? LS_ISA_AVX512_BF16 : LS_ISA_AMX;
#else
    return LS_ISA_OTHER;
#endif
}

/* oneDNN's other names, such as AVX2_VNNI, add to one of ours. */
static ls_isa isa_allowed(void) {
    const char *limit = getenv("ONEDNN_MAX_CPU_ISA");
    if (!limit) limit = getenv("DNNL_MAX_CPU_ISA");
    for (int isa = LS_ISAS - 1; limit && isa >= 0; isa--) {
        size_t length = strlen(sets[isa].name);
        if (!strncasecmp(limit, sets[isa].name, length) && (!limit[length] || limit[length] == '_'))
            return isa;
    }
    return LS_ISA_AMX;
}

ls_isa ls_best_isa(void) {
    ls_isa has = isa_of_processor(), allowed = isa_allowed();
    return has < allowed ? has : allowed;
}

int ls_limit_isa(ls_isa isa, ls_error *err) {
    if (dnnl_set_max_cpu_isa(sets[isa].in_onednn) == dnnl_success || ls_isa_in_use() == isa)
        return 0;
    return LS_REFUSE(err,
                     "the ranks have only %s in common, but this process has already used oneDNN "
                     "with %s; start it with ONEDNN_MAX_CPU_ISA=%s",
                     sets[isa].name, sets[ls_isa_in_use()].name, sets[isa].name);
}

/* Each of oneDNN's values has the bits of those that it includes. */
ls_isa ls_isa_in_use(void) {
    ls_isa isa = LS_ISA_AMX;
    while (isa && (dnnl_get_effective_cpu_isa() & sets[isa].in_onednn) != sets[isa].in_onednn)
        isa--;
    return isa;
}
