/* isa.h: the instruction set that oneDNN and our loops use. */
#ifndef LS_KERNELS_CPU_ISA_H
#define LS_KERNELS_CPU_ISA_H

#include "base/error.h"

/* Each includes those before it. */
typedef enum {
    LS_ISA_OTHER, /* SSE4.1, or not x86 */
    LS_ISA_AVX,
    LS_ISA_AVX2,
    LS_ISA_AVX512,
    LS_ISA_AVX512_BF16,
    LS_ISA_AMX,
    LS_ISAS
} ls_isa;

/* As ONEDNN_MAX_CPU_ISA spells it. */
const char *ls_isa_name(ls_isa isa);

/* The best that this processor has and ONEDNN_MAX_CPU_ISA allows. */
ls_isa ls_best_isa(void);
/* Holds the process to `isa`, which is possible only until the set in use is first asked for. */
int ls_limit_isa(ls_isa isa, ls_error *err);
ls_isa ls_isa_in_use(void);

#endif
