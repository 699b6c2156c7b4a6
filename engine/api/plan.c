/* plan.c: lockstep_plan. */
#include "api/answer.h"
#include "api/config.h"
#include "base/locale.h"
#include "plan/memory.h"
#include "run/session.h"

enum { MOST_RANKS = 1 << 16 };

static int plan(ls_reply *reply, ls_session *session, const lockstep_plan_request *request,
                ls_error *err) {
    if (request->ranks < 0 || request->ranks > MOST_RANKS)
        return ls_comm_agree(session->job->comm,
                             LS_REFUSE(err, "the number of ranks must be from 1 to %d", MOST_RANKS),
                             err);
    LS_TRY(ls_session_for_training(session, true, err));
    LS_TRY(ls_session_plan(session, request->ranks, request->gpu, err));
    int64_t ram = ls_read_host_memory("").total;
    if (session->finding.fits && session->plan.bytes[LS_HOST] > ram)
        ls_say(&session->job->voice, LOCKSTEP_WARNING,
               "this plan is for a larger host: this one has %s of RAM", ls_bytes_text(ram).text);
    ls_session_advise(session);
    ls_explanation subject = ls_session_explanation(session);
    ls_explain_table(reply->text, &subject);
    json_object_update_new(reply->json, ls_explain_json(&subject));
    return 0;
}

int lockstep_plan(lockstep_answer *answer, lockstep_job *job, const lockstep_plan_request *request,
                  lockstep_error *err) {
    LS_USE_C_LOCALE;
    ls_session session = {.job = job, .settings = request->config->settings, .only_planning = true};
    ls_reply reply;
    int status = ls_reply_open(&reply, answer, err);
    status = ls_reply_close(&reply, status ? status : plan(&reply, &session, request, err), err);
    ls_explanation subject = ls_session_explanation(&session);
    if (!status && !session.finding.fits) status = ls_explain_refusal(&subject, err);
    ls_session_close(&session);
    return status;
}
