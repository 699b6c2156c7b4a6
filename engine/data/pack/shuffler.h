/* shuffler.h: any number of records put in a seeded random order, in a fixed amount of memory.
 *
 * Each record is given its final place as it comes, and goes to the scratch file for that range of
 * places. A file that is too large to sort in memory is dealt out again in the same way.
 */
#ifndef LS_DATA_PACK_SHUFFLER_H
#define LS_DATA_PACK_SHUFFLER_H

#include "data/pack/source.h"

typedef struct ls_shuffler ls_shuffler;

typedef struct {
    int64_t count, seed;
    const char *beside; /* the file next to which the scratch files go; they have no names */
    int64_t memory;     /* the most bytes of records to sort at once */
} ls_shuffle_request;

typedef int ls_record_taker(const ls_record *record, void *context, ls_error *err);

/* Sets `shuffler` even if it fails, for closing. */
int ls_shuffler_open(ls_shuffler **shuffler, const ls_shuffle_request *request, ls_error *err);
void ls_shuffler_close(ls_shuffler *shuffler); /* accepts NULL */
int ls_shuffler_add(ls_shuffler *shuffler, const ls_record *record, ls_error *err);
/* After the last has been added, hands each to `take` in the new order. */
int ls_shuffler_drain(ls_shuffler *shuffler, ls_record_taker *take, void *context, ls_error *err);

#endif
