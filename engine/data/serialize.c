#include "data/serialize.h"

#include <string.h>

enum { ALIGNMENT = 8 };

int ls_parcel_put(ls_parcel *parcel, const void *bytes, int64_t size, ls_pool *pool,
                  ls_error *err) {
    int64_t end = parcel->size + ls_round_up(size, ALIGNMENT);
    if (end > parcel->capacity) {
        char *larger;
        LS_TRY(LS_NEW(larger, 2 * end, pool, err));
        if (parcel->size) memcpy(larger, parcel->bytes, (size_t)parcel->size);
        parcel->bytes = larger;
        parcel->capacity = 2 * end;
    }
    memcpy(parcel->bytes + parcel->size, bytes, (size_t)size);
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
    if (ls_comm_rank(comm) == root && copy->bytes && mine->size)
        memcpy(copy->bytes, mine->bytes, (size_t)mine->size);
    return ls_comm_broadcast(comm, copy->bytes, copy->size, root, err);
}

const void *ls_parcel_take(ls_parcel *parcel, int64_t size) {
    const char *bytes = parcel->bytes + parcel->taken;
    parcel->taken += ls_round_up(size, ALIGNMENT);
    return bytes;
}

const char *ls_parcel_take_text(ls_parcel *parcel) {
    return ls_parcel_take(parcel, (int64_t)strlen(parcel->bytes + parcel->taken) + 1);
}
