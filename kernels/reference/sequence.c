/* sequence.c: embeddings, and pooling over time. */
#include "kernels/sequence.h"

#include <string.h>

#include "kernels/reference/reference.h"

void ls_reference_find_lengths(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const int32_t *tokens = arguments[LS_X];
    int32_t *lengths = arguments[LS_LENGTHS];
    for (int64_t n = 0; n < desc->x.n; n++, tokens += desc->sequence.length) {
        int64_t length = desc->sequence.length;
        while (length && !tokens[length - 1])
            length--;
        lengths[n] = (int32_t)length;
    }
}

void ls_reference_embedding(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const int32_t *lengths = arguments[LS_LENGTHS];
    const float *weights = arguments[LS_W];
    for (int64_t n = 0, i = 0; n < desc->x.n; n++)
        for (int64_t t = 0; t < desc->x.w; t++) {
            bool real = t < ls_real_steps(desc, lengths[n]);
            int64_t row = real ? ls_row_at(desc, arguments[LS_X], n, t) : -1;
            for (int64_t c = 0; c < desc->y.c; c++, i++)
                if (row >= 0 || !desc->sequence.adds)
                    ls_put(desc, arguments[LS_Y], i, row >= 0 ? weights[row * desc->y.c + c] : 0);
        }
}

void ls_reference_embedding_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const int32_t *lengths = arguments[LS_LENGTHS];
    float *gradient = arguments[LS_DW];
    if (!desc->sequence.adds) memset(gradient, 0, (size_t)ls_argument_bytes(desc, LS_DW));
    for (int64_t n = 0; n < desc->x.n; n++)
        for (int64_t t = 0; t < ls_real_steps(desc, lengths[n]); t++) {
            int64_t row = ls_row_at(desc, arguments[LS_X], n, t);
            for (int64_t c = 0; ls_row_learns(desc, row) && c < desc->y.c; c++)
                gradient[row * desc->y.c + c] +=
                    ls_get(desc, arguments[LS_DY], (n * desc->x.w + t) * desc->y.c + c);
        }
}

void ls_reference_sequence_pool(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const int32_t *lengths = arguments[LS_LENGTHS];
    const float *state = arguments[LS_STATE];
    float *next = arguments[LS_NEXT_STATE];
    int64_t channels = desc->x.c;
    for (int64_t n = 0; n < desc->x.n; n++)
        for (int64_t c = 0; c < channels; c++) {
            int64_t at = 2 * n * channels + c;
            ls_pooled pooled = {state ? state[at] : 0, state ? state[at + channels] : 0};
            for (int64_t t = 0; t < ls_real_steps(desc, lengths[n]); t++) {
                float x = ls_get(desc, arguments[LS_X], (n * desc->x.w + t) * channels + c);
                pooled = ls_pool_step(desc->sequence.pooling, pooled, x, desc->sequence.first + t);
            }
            next[at] = pooled.value;
            next[at + channels] = pooled.winner;
            if (arguments[LS_Y])
                ls_put(desc, arguments[LS_Y], n * channels + c,
                       pooled.value * ls_pool_share(desc->sequence.pooling, lengths[n]));
        }
}

void ls_reference_sequence_pool_grad(const ls_kernel_desc *desc, void *const arguments[LS_ROLES]) {
    const int32_t *lengths = arguments[LS_LENGTHS];
    const float *last = arguments[LS_NEXT_STATE];
    ls_pooling pooling = desc->sequence.pooling;
    int64_t channels = desc->x.c;
    for (int64_t n = 0, i = 0; n < desc->x.n; n++)
        for (int64_t t = 0; t < desc->x.w; t++)
            for (int64_t c = 0; c < channels; c++) {
                bool won = last[(2 * n + 1) * channels + c] == (float)(desc->sequence.first + t);
                bool counts =
                    t < ls_real_steps(desc, lengths[n]) && (pooling == LS_POOL_MEAN || won);
                float dy = ls_get(desc, arguments[LS_DY], n * channels + c);
                ls_put(desc, arguments[LS_DX], i++,
                       counts ? dy * ls_pool_share(pooling, lengths[n]) : 0);
            }
}
