#include "run/host_cap.h"

#include "data/room.h"

/* The code and tables of the libraries that open data, whatever it is. */
#define OPENING_BYTES (6 * LS_MIB)

int ls_agree_on_cap(ls_session *session, ls_side side, ls_cap mine, ls_error *err) {
    int64_t *cap = &session->problem.caps[side];
    *cap = mine.bytes;
    LS_TRY(ls_comm_combine(session->job->comm, cap, 1, LS_LEAST, err));
    session->cap_origins[side] = *cap < mine.bytes / 100 * 99 ? "another rank's cap" : mine.origin;
    return 0;
}

int ls_find_host_cap(ls_session *session, ls_error *err) {
    ls_comm *comm = session->job->comm;
    ls_host_memory memory = ls_read_host_memory("");
    int64_t asked = session->settings.memory.host, held = ls_resident_bytes();
    int64_t most = session->only_planning ? INT64_MAX : memory.total; /* or a larger host */
    session->problem.one_rank_cap = ls_min(ls_one_rank_cap(&memory, asked, held), most);
    LS_TRY(ls_comm_combine(comm, &session->problem.one_rank_cap, 1, LS_LEAST, err));
    ls_cap cap = ls_host_cap(&memory, asked, ls_comm_local_ranks(comm), held);
    if (cap.bytes > most) cap = (ls_cap){most, "the host's RAM"};
    return ls_agree_on_cap(session, LS_HOST, cap, err);
}

int ls_make_room_for_data(ls_session *session, ls_error *err) {
    ls_comm *comm = session->job->comm;
    session->earlier_peak = ls_peak_resident_bytes();
    session->bare_bytes = ls_resident_bytes() + OPENING_BYTES;
    LS_TRY(ls_comm_combine(comm, &session->bare_bytes, 1, LS_GREATEST, err));
    LS_TRY(ls_find_host_cap(session, err));
    int64_t room = session->problem.caps[LS_HOST] - session->bare_bytes;
    return ls_comm_agree(comm, ls_room_set(room, err), err);
}

int ls_data_was_skimmed(bool *skimmed, const ls_session *session, ls_error *err) {
    int64_t wanted = ls_room_wanted();
    LS_TRY(ls_comm_combine(session->job->comm, &wanted, 1, LS_GREATEST, err));
    *skimmed = wanted > 0;
    return 0;
}

void ls_require_bytes(ls_session *session, ls_side side, int64_t bytes) {
    ls_plan *plan = &session->plan;
    int64_t more = ls_max(bytes - plan->bytes[side], 0);
    plan->parts[side][LS_PART_LIBRARIES] += more;
    plan->bytes[side] += more;
    int64_t *enough = &session->finding.enough_bytes[side];
    *enough = ls_max(*enough ? *enough : plan->bytes[side], bytes);
    session->finding.fits = false;
    session->finding.enough_ranks = 0;
}

int ls_check_opening(ls_session *session, ls_error *err) {
    int64_t bare = session->bare_bytes, cap = session->problem.caps[LS_HOST], needed = 0;
    if (!bare || session->opening_checked) return 0;
    session->opening_checked = true;
    /* A peak from before the session is that of the program that called it. */
    int64_t peak = ls_peak_resident_bytes();
    if (peak > session->earlier_peak && peak > ls_max(cap, bare))
        needed = peak + (peak - bare) / (LS_LIST_SHARE - 1); /* lists take more of a larger cap */
    if (ls_room_wanted()) needed = ls_max(needed, bare + ls_room_wanted());
    ls_room_clear();
    LS_TRY(ls_comm_combine(session->job->comm, &needed, 1, LS_GREATEST, err));
    if (needed) ls_require_bytes(session, LS_HOST, needed + LS_HEADROOM);
    return 0;
}

static int64_t counted_lists(const ls_dataset *dataset) {
    return dataset ? ls_dataset_list_bytes(dataset) : 0;
}

int ls_settle_lists(ls_session *session, ls_error *err) {
    ls_comm *comm = session->job->comm;
    ls_plan *plan = &session->plan;
    if (!session->bare_bytes || !session->finding.fits) return 0;
    int64_t counted = counted_lists(session->training) + counted_lists(session->inference);
    int64_t more = ls_max(ls_spill_bytes_in_memory() - counted, 0);
    int64_t spare = session->problem.caps[LS_HOST] - plan->bytes[LS_HOST];
    bool stay = !ls_has_spilled() && more <= ls_max(spare - LS_HEADROOM, 0);
    LS_TRY(ls_comm_agree(comm, ls_spill_limit(stay ? INT64_MAX : LS_LIST_LIMIT, err), err));
    if (!stay) more = 0;
    LS_TRY(ls_comm_combine(comm, &more, 1, LS_GREATEST, err));
    plan->parts[LS_HOST][LS_PART_DATA] += more;
    plan->bytes[LS_HOST] += more;
    return 0;
}
