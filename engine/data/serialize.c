#include "data/serialize.h"

#include <string.h>

#include "data/digest.h"

enum { ALIGNMENT = 8 };

/* What is sent or read at once of a list, which may have been spilled. */
#define PIECE (256 * LS_KIB)

int ls_parcel_put(ls_parcel *parcel, const void *bytes, int64_t size, ls_pool *pool,
                  ls_error *err) {
    int64_t end = parcel->size + ls_round_up(size, ALIGNMENT);
    if (end > parcel->capacity) {
        char *larger;
        LS_TRY(LS_NEW(larger, 2 * end, pool, err));
        ls_spill_copy(larger, parcel->bytes, parcel->size);
        parcel->bytes = larger;
        parcel->capacity = 2 * end;
    }
    ls_spill_copy(parcel->bytes + parcel->size, bytes, size);
    parcel->size = end;
    return 0;
}

int ls_parcel_put_text(ls_parcel *parcel, const char *text, ls_pool *pool, ls_error *err) {
    return ls_parcel_put(parcel, text, (int64_t)strlen(text) + 1, pool, err);
}

int ls_parcel_share(ls_parcel *copy, const ls_parcel *mine, int root, ls_comm *comm, ls_pool *pool,
                    ls_error *err) {
    *copy = (ls_parcel){.size = mine->size};
    LS_TRY(ls_comm_broadcast(comm, &copy->size, sizeof copy->size, root, err));
    LS_TRY(ls_comm_agree(comm, LS_NEW(copy->bytes, copy->size, pool, err), err));
    if (ls_comm_rank(comm) == root) ls_spill_copy(copy->bytes, mine->bytes, mine->size);
    for (int64_t at = 0; at < copy->size; at += PIECE) {
        LS_TRY(
            ls_comm_broadcast(comm, copy->bytes + at, ls_min(PIECE, copy->size - at), root, err));
        ls_spill_pass(PIECE);
    }
    return 0;
}

uint64_t ls_parcel_digest(const ls_parcel *parcel) {
    uint64_t digest = 0;
    for (int64_t at = 0; at < parcel->size; at += PIECE) {
        digest = ls_digest(digest, parcel->bytes + at, ls_min(PIECE, parcel->size - at));
        ls_spill_pass(PIECE);
    }
    return digest;
}

int ls_combine_list(ls_comm *comm, int64_t *values, int64_t count, ls_combination how,
                    ls_error *err) {
    for (int64_t at = 0, most = PIECE / LS_SIZEOF(*values); at < count; at += most) {
        LS_TRY(ls_comm_combine(comm, values + at, ls_min(most, count - at), how, err));
        ls_spill_pass(PIECE);
    }
    return 0;
}

const void *ls_parcel_take(ls_parcel *parcel, int64_t size) {
    const char *bytes = parcel->bytes + parcel->taken;
    parcel->taken += ls_round_up(size, ALIGNMENT);
    ls_spill_pass(size + ALIGNMENT);
    return bytes;
}

const char *ls_parcel_take_text(ls_parcel *parcel) {
    return ls_parcel_take(parcel, (int64_t)strlen(parcel->bytes + parcel->taken) + 1);
}
