#include "kernels/sequence.h"

/* A back end may round the units in GATES up to whole vectors, of at most this many floats. */
enum { WIDEST_VECTOR = 16 };

int64_t ls_sequence_argument_bytes(const ls_kernel_desc *desc, ls_role role) {
    bool reads_tokens = desc->kind <= LS_EMBEDDING_GRAD;
    int64_t samples = desc->x.n, gates = LS_GATES_PER_UNIT * desc->y.c;
    switch (role) {
    case LS_X: return reads_tokens ? ls_times(4 * samples, desc->sequence.length) : -1;
    case LS_LENGTHS: return 4 * samples;
    case LS_W:
    case LS_DW:
        return reads_tokens ? ls_times(4 * desc->count, desc->y.c) : ls_times(4 * gates, desc->x.c);
    case LS_U:
    case LS_DU: return 4 * gates * desc->y.c;
    case LS_B:
    case LS_UB:
    case LS_DB: return 4 * gates;
    case LS_STATE:
    case LS_NEXT_STATE:
    case LS_DSTATE:
    case LS_DNEXT_STATE: return ls_times(8 * samples, desc->y.c);
    case LS_GATES:
        return ls_times(ls_times(4 * samples, desc->x.w),
                        LS_NOTES_PER_UNIT * ls_round_up(desc->y.c, WIDEST_VECTOR));
    default: return -1;
    }
}
