/* plan.c: lockstep_plan and lockstep_plan_graph. */
#include "base/answer.h"
#include "base/locale.h"
#include "config/config.h"
#include "ir/print.h"
#include "ir/serialize.h"
#include "plan/memory.h"
#include "plan/pipeline.h"
#include "run/session.h"

enum { MOST_RANKS = 1 << 16 };

static int show_graphs(ls_reply *reply, ls_session *session, ls_error *err) {
    const char *text;
    LS_TRY(ls_graph_to_json(&text, &session->network.graph, &session->pool, err));
    if (json_object_set_new(reply->json, "graph", json_loads(text, 0, NULL)))
        return LS_FAIL(err, "no memory left for the graph");
    (void)fputs("The model, for a batch of N samples\n\n", reply->text);
    ls_graph_print(reply->text, &session->network.graph);

    ls_phase phase = ls_last_phase(&session->plan);
    ls_mode mode = {.training = true, .phase = phase, .samples = session->plan.choices.micro_batch};
    ls_pipeline pipeline;
    int status = ls_pipeline_run(&pipeline, &session->problem, &session->plan.choices, mode, err);
    if (!status) {
        (void)fprintf(reply->text,
                      "\nWhat a micro-batch of %s runs in training, with channels last\n\n",
                      ls_counted(mode.samples, "sample").text);
        ls_graph_print(reply->text, &pipeline.graph);
        (void)fputs("\n", reply->text);
    }
    ls_pipeline_close(&pipeline);
    return status;
}

static int plan(ls_reply *reply, ls_session *session, const lockstep_plan_request *request,
                bool graphs, ls_error *err) {
    if (request->ranks < 0 || request->ranks > MOST_RANKS)
        return ls_comm_agree(session->job->comm,
                             LS_REFUSE(err, "the number of ranks must be from 1 to %d", MOST_RANKS),
                             err);
    LS_TRY(ls_session_for_training(session, true, err));
    LS_TRY(ls_session_plan(session, request->ranks, request->gpu, err));
    int64_t ram = ls_read_host_memory("").total;
    if (session->finding.fits && session->plan.bytes[LS_HOST] > ram)
        ls_say(&session->job->log, LOCKSTEP_WARNING,
               "this plan is for a larger host: this one has %s of RAM", ls_bytes_text(ram).text);
    ls_session_advise(session);
    if (graphs) LS_TRY(ls_comm_agree(session->job->comm, show_graphs(reply, session, err), err));
    ls_explanation subject = ls_session_explanation(session);
    ls_explain_table(reply->text, &subject);
    json_object_update_new(reply->json, ls_explain_json(&subject));
    return 0;
}

static int answer_plan(lockstep_answer *answer, lockstep_job *job,
                       const lockstep_plan_request *request, bool graphs, ls_error *err) {
    LS_USE_C_LOCALE;
    ls_session session = {.job = job, .settings = request->config->settings, .only_planning = true};
    ls_reply reply;
    int status = ls_reply_open(&reply, answer, err);
    status =
        ls_reply_close(&reply, status ? status : plan(&reply, &session, request, graphs, err), err);
    ls_explanation subject = ls_session_explanation(&session);
    if (!status && !session.finding.fits) status = ls_explain_refusal(&subject, err);
    ls_session_close(&session);
    return status;
}

int lockstep_plan(lockstep_answer *answer, lockstep_job *job, const lockstep_plan_request *request,
                  lockstep_error *err) {
    return answer_plan(answer, job, request, false, err);
}

int lockstep_plan_graph(lockstep_answer *answer, lockstep_job *job,
                        const lockstep_plan_request *request, lockstep_error *err) {
    return answer_plan(answer, job, request, true, err);
}
