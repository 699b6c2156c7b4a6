/* spill.h: memory for lists that grow with the data, of which only so much is ever resident.
 *
 * Lists lie in memory until they pass a limit. Then they move to temporary files that are mapped at
 * the same addresses, so pointers into them hold. The system would in time bring all of a file back
 * in, so every loop over a list says how far it goes, and the pages are dropped when enough have
 * come in. That costs one load while nothing is spilled.
 *
 * The limit is the process's, as resident memory is. Any thread may read a list, but only the one
 * that took it may write it.
 */
#ifndef LS_BASE_SPILL_H
#define LS_BASE_SPILL_H

#include <stdatomic.h>
#include <stdbool.h>

#include "base/arithmetic.h"
#include "base/text.h"

#define LS_REFUSED_MEMORY(err, bytes)                                                   \
    LS_ERROR(err, LOCKSTEP_NO_FIT,                                                      \
             "the system refused %s of memory; set memory.host to what a rank may use", \
             ls_bytes_text(bytes).text)

/* What one look at a mapped file may bring in. */
#define LS_SPILL_JUMP_BYTES (64 * LS_KIB)

/* A chain of them holds one pool's lists. NULL is empty. */
typedef struct ls_spill_block ls_spill_block;

/* Zeroed memory, or NULL with `err` filled. */
void *ls_spill_take(ls_spill_block **chain, int64_t bytes, ls_error *err);
void ls_spill_merge(ls_spill_block **chain, ls_spill_block **other);
void ls_spill_free(ls_spill_block **chain);

/* There is no limit at first, or after INT64_MAX. Only a lower one can fail. */
int ls_spill_limit(int64_t bytes, ls_error *err);
int64_t ls_spill_bytes_in_memory(void); /* of lists that have not moved */

extern atomic_int ls_spill_files;
void ls_spill_attend(int64_t bytes);

static inline bool ls_has_spilled(void) {
    return atomic_load_explicit(&ls_spill_files, memory_order_relaxed) > 0;
}

/* For going on by so many bytes. */
static inline void ls_spill_pass(int64_t bytes) {
    if (ls_has_spilled()) ls_spill_attend(bytes);
}

/* For going on to the next item of a list, and to what it points at if that is in the same order.
 */
static inline void ls_spill_step(void) {
    ls_spill_pass(4 * LS_KIB);
}

/* For going to any place. */
static inline void ls_spill_jump(void) {
    ls_spill_pass(LS_SPILL_JUMP_BYTES);
}

/* As memcpy. */
void ls_spill_copy(void *to, const void *from, int64_t bytes);

const char *ls_scratch_folder(void);
/* A file there that has no name. Its room is set aside, so that a full disk shows now, and not as a
 * signal later. Returns an errno. */
int ls_open_scratch_file(int *fd, int64_t bytes);

#endif
