/* serialize.h: records of varying size that one rank writes and every rank reads. */
#ifndef LS_DATA_SERIALIZE_H
#define LS_DATA_SERIALIZE_H

#include "comm/comm.h"

/* A zeroed one is empty. What is put in starts at a multiple of 8 bytes. */
typedef struct {
    char *bytes;
    int64_t size, capacity, taken;
} ls_parcel;

int ls_parcel_put(ls_parcel *parcel, const void *bytes, int64_t size, ls_pool *pool, ls_error *err);
int ls_parcel_put_text(ls_parcel *parcel, const char *text, ls_pool *pool, ls_error *err);
/* Collective: gives every rank a copy, from `pool`, of the parcel that `root` calls its own. */
int ls_parcel_share(ls_parcel *copy, const ls_parcel *mine, int root, ls_comm *comm, ls_pool *pool,
                    ls_error *err);
uint64_t ls_parcel_digest(const ls_parcel *parcel);
/* As ls_comm_combine, for a list that may have been spilled. */
int ls_combine_list(ls_comm *comm, int64_t *values, int64_t count, ls_combination how,
                    ls_error *err);
/* These point into the parcel. */
const void *ls_parcel_take(ls_parcel *parcel, int64_t size);
const char *ls_parcel_take_text(ls_parcel *parcel);

#endif
