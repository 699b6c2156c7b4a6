/* room.h: the memory that opening the data may take, before there is a plan.
 *
 * Lists spill, and so always have room. A library's own memory cannot, so work that would take too
 * much of it is left undone. The data is then only *skimmed*: enough is known of it to plan, and to
 * name a cap that will do, but not to run.
 *
 * The room is the calling thread's, and has no end until it is set.
 */
#ifndef LS_DATA_ROOM_H
#define LS_DATA_ROOM_H

#include "base/spill.h"

/* The least that lists are allowed, and the most that they then keep resident. */
#define LS_LIST_LIMIT (2 * LS_MIB)
#define LS_LIST_BYTES (3 * LS_MIB)

/* Lists get one part in so many of the room. */
enum { LS_LIST_SHARE = 4 };

/* Ranks that set the same room skim the same. */
int ls_room_set(int64_t bytes, ls_error *err);
void ls_room_clear(void);
/* For buffers whose size changes only the speed. */
int64_t ls_room_share(void);

/* Whether to do work that takes so much. */
bool ls_room_for(int64_t bytes);
/* The room that would have left nothing undone, or 0 if nothing was. */
int64_t ls_room_wanted(void);

#endif
