#include "data/room.h"

/* Small data is checked under any cap. */
#define LEAST_ROOM (4 * LS_MIB)

static _Thread_local int64_t room = INT64_MAX, list_limit, wanted;

int ls_room_set(int64_t bytes, ls_error *err) {
    room = ls_max(bytes, LEAST_ROOM);
    list_limit = ls_max(room / LS_LIST_SHARE, LS_LIST_LIMIT);
    wanted = 0;
    return ls_spill_limit(list_limit, err);
}

void ls_room_clear(void) {
    room = INT64_MAX;
    wanted = 0;
}

int64_t ls_room_share(void) {
    return room / LS_LIST_SHARE;
}

bool ls_room_for(int64_t bytes) {
    if (bytes > room) {
        wanted = ls_max(wanted, bytes);
        return false;
    }
    int64_t left = ls_max(room - bytes, LS_LIST_LIMIT);
    /* If the lists cannot move, the peak shows it before step 1. */
    if (room < INT64_MAX && left < list_limit)
        (void)ls_spill_limit(list_limit = left, &(ls_error){0});
    return true;
}

int64_t ls_room_wanted(void) {
    return wanted;
}
