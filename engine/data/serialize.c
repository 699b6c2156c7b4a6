#include "data/serialize.h"

#include <string.h>

#include "data/digest.h"

enum { ALIGNMENT = 8 };

/* What is sent or read at once of a list, which may have been spilled. */
#define PIECE (256 * LS_KIB)

int ls_serialize(ls_serialized *stream, const void *bytes, int64_t size, ls_pool *pool,
                 ls_error *err) {
    int64_t end = stream->size + ls_round_up(size, ALIGNMENT);
    if (end > stream->capacity) {
        char *larger;
        LS_TRY(LS_NEW(larger, 2 * end, pool, err));
        ls_spill_copy(larger, stream->bytes, stream->size);
        stream->bytes = larger;
        stream->capacity = 2 * end;
    }
    ls_spill_copy(stream->bytes + stream->size, bytes, size);
    stream->size = end;
    return 0;
}

int ls_serialize_text(ls_serialized *stream, const char *text, ls_pool *pool, ls_error *err) {
    return ls_serialize(stream, text, (int64_t)strlen(text) + 1, pool, err);
}

int ls_serialized_share(ls_serialized *copy, const ls_serialized *mine, int root, ls_comm *comm,
                        ls_pool *pool, ls_error *err) {
    *copy = (ls_serialized){.size = mine->size};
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

uint64_t ls_serialized_digest(const ls_serialized *stream) {
    uint64_t digest = 0;
    for (int64_t at = 0; at < stream->size; at += PIECE) {
        digest = ls_digest(digest, stream->bytes + at, ls_min(PIECE, stream->size - at));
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

const void *ls_deserialize(ls_serialized *stream, int64_t size) {
    const char *bytes = stream->bytes + stream->taken;
    stream->taken += ls_round_up(size, ALIGNMENT);
    ls_spill_pass(size + ALIGNMENT);
    return bytes;
}

const char *ls_deserialize_text(ls_serialized *stream) {
    return ls_deserialize(stream, (int64_t)strlen(stream->bytes + stream->taken) + 1);
}
