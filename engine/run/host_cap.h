/* host_cap.h: holds a session to the host's cap outside its plan: while the data is opened, and
 * where a measurement shows more than was planned. All but the last are collective. */
#ifndef LS_RUN_HOST_CAP_H
#define LS_RUN_HOST_CAP_H

#include "plan/memory.h"
#include "run/session.h"

/* For what the first real reads and writes add to a measurement, and for how that varies. */
#define LS_HEADROOM (2 * LS_MIB)

/* The smallest of any rank becomes the problem's. */
int ls_agree_on_cap(ls_session *session, ls_side side, ls_cap mine, ls_error *err);
int ls_find_host_cap(ls_session *session, ls_error *err);
/* Before the data is opened: gives that what the cap leaves. */
int ls_make_room_for_data(ls_session *session, ls_error *err);
int ls_data_was_skimmed(bool *skimmed, const ls_session *session, ls_error *err);
/* After a search: no plan fits if opening the data did not. */
int ls_check_opening(ls_session *session, ls_error *err);
/* After any that fits: the data's lists stay in memory only if the plan leaves room for them. */
int ls_settle_lists(ls_session *session, ls_error *err);

/* Makes the plan one that does not fit, and needs at least so much. */
void ls_require_bytes(ls_session *session, ls_side side, int64_t bytes);

#endif
