/* digest.c: inputs for a kernel that is on trial, and a hash of what it made of them. */
#include "kernels/random.h"
#include "kernels/reference/reference.h"

void ls_reference_scramble(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    uint16_t *pairs = arguments[LS_BYTES];
    for (int64_t i = 0; i < desc->count / 2; i++)
        pairs[i] = ls_scrambled(desc, i);
}

void ls_reference_digest(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const uint16_t *pairs = arguments[LS_BYTES];
    uint64_t *hash = arguments[LS_HASH];
    for (int64_t i = 0; i < desc->count / 2; i++)
        *hash += ls_digest_term(pairs[i], i);
}
