/* serialize.h: records of varying size that one rank writes and every rank reads. */
#ifndef LS_DATA_SERIALIZE_H
#define LS_DATA_SERIALIZE_H

#include "comm/comm.h"

/* A zeroed one is empty. What is put in starts at a multiple of 8 bytes. */
typedef struct {
    char *bytes;
    int64_t size, capacity, taken;
} ls_serialized;

int ls_serialize(ls_serialized *stream, const void *bytes, int64_t size, ls_pool *pool,
                 ls_error *err);
int ls_serialize_text(ls_serialized *stream, const char *text, ls_pool *pool, ls_error *err);
/* Collective: gives every rank a copy, from `pool`, of the stream that `root` calls its own. */
int ls_serialized_share(ls_serialized *copy, const ls_serialized *mine, int root, ls_comm *comm,
                        ls_pool *pool, ls_error *err);
uint64_t ls_serialized_digest(const ls_serialized *stream);
/* As ls_comm_combine, for a list that may have been spilled. */
int ls_combine_list(ls_comm *comm, int64_t *values, int64_t count, ls_combination how,
                    ls_error *err);
/* These point into the stream. */
const void *ls_deserialize(ls_serialized *stream, int64_t size);
const char *ls_deserialize_text(ls_serialized *stream);

#endif
