/* status.c: what a run says about its ranks, at the start, on the way and in summary.json. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "plan/explain.h"
#include "plan/memory.h"
#include "train/pictures.h"
#include "train/trainer.h"

/* A rank is a straggler once it is this much slower than the median, and has cost this long. */
#define STRAGGLER_RATIO 1.5
#define STRAGGLER_SECONDS 2.0

typedef struct {
    char device[sizeof(((ls_device_facts *)NULL)->name)];
    char identity[sizeof(((ls_device_facts *)NULL)->identity)];
    int64_t samples, bytes_read, planned[LS_SIDES], peak[LS_SIDES];
} rank_report;

static int gather_reports(rank_report **all, ls_trainer *trainer, ls_error *err) {
    ls_session *session = &trainer->session;
    const ls_machine *machine = &session->machine;
    rank_report mine = {
        .samples = trainer->samples,
        .bytes_read = ls_dataset_bytes_read(session->training) +
                      (session->inference ? ls_dataset_bytes_read(session->inference) : 0),
        .planned = {session->plan.bytes[LS_HOST], session->plan.bytes[LS_DEVICE]},
        .peak = {ls_peak_resident_bytes()},
    };
    memcpy(mine.device, machine->facts.name, sizeof mine.device);
    memcpy(mine.identity, machine->facts.identity, sizeof mine.identity);
    ls_device_memory memory;
    LS_TRY(ls_machine_measure(&memory, machine, err));
    mine.peak[LS_DEVICE] = memory.used;
    LS_TRY(LS_NEW(*all, session->problem.ranks, &session->pool, err));
    return ls_comm_gather(session->job->comm, *all, &mine, sizeof mine, err);
}

static void say_memory(const ls_session *session) {
    const int64_t *bytes = session->plan.bytes, *caps = session->problem.caps;
    char device[128] = "";
    if (session->problem.arena_side == LS_DEVICE)
        ls_append(device, sizeof device, ", and %s of %s on its GPU",
                  ls_bytes_text(bytes[LS_DEVICE]).text, ls_bytes_text(caps[LS_DEVICE]).text);
    ls_say(&session->job->log, LOCKSTEP_INFO, "memory: each rank takes %s of %s on its host%s",
           ls_bytes_text(bytes[LS_HOST]).text, ls_bytes_text(caps[LS_HOST]).text, device);
}

/* Settings that are meant for a longer run. */
static void say_what_is_too_slow(const ls_trainer *trainer) {
    const ls_settings *settings = &trainer->session.settings;
    const ls_log *log = &trainer->session.job->log;
    if (settings->model.unfreeze_epoch > trainer->schedule.epochs)
        ls_say(log, LOCKSTEP_NOTICE,
               "the run ends before unfreeze_epoch=%" PRId64 ", so its frozen layers never learn",
               settings->model.unfreeze_epoch);
    double steps = (double)trainer->schedule.steps, first = pow(settings->training.ema, steps);
    if (first > 0.1)
        ls_say(
            log, LOCKSTEP_WARNING,
            "ema=%s is too slow for %s: the averaged weights, which are the ones validated, will "
            "still be %.0f%% those of step 1; %s",
            ls_number_text(settings->training.ema).text,
            ls_counted(trainer->schedule.steps, "step").text, 100 * first,
            steps < 50 ? "remove it"
                       : ls_phrase_of("try ema=%.9g", 1 - pow(10, -floor(log10(steps / 5)))).text);
    if (settings->training.schedule == LS_PLATEAU && settings->training.patience &&
        settings->training.plateau_patience + 1 >= settings->training.patience)
        ls_say(log, LOCKSTEP_WARNING,
               "patience=%" PRId64 " ends the run before a plateau can lower the rate; raise it to "
               "%" PRId64 " or more",
               settings->training.patience, settings->training.plateau_patience + 2);
}

int ls_say_setup(ls_trainer *trainer, ls_error *err) {
    const ls_session *session = &trainer->session;
    const ls_log *log = &session->job->log;
    const ls_machine *machine = &session->machine;
    const ls_choices *choices = &session->plan.choices;
    rank_report *all;
    LS_TRY(gather_reports(&all, trainer, err));
    const char *versions = machine->facts.versions;
    ls_say(log, LOCKSTEP_INFO, "backend: %s%s%s%s%s%s", machine->backend->name,
           *versions ? " (" : "", versions, *versions ? ")" : "",
           *machine->reason ? ", because " : "", machine->reason);
    for (int rank = 0; rank < session->problem.ranks; rank++)
        ls_say(log, LOCKSTEP_INFO, "rank %d: %s, %s%s%s", rank,
               ls_comm_host(session->job->comm, rank), all[rank].device,
               *all[rank].identity ? ", " : "", all[rank].identity);
    say_memory(session);
    ls_say(
        log, LOCKSTEP_INFO,
        "training: %s, %s, %d of %s busy; batch_size=%" PRId64 " micro_batch=%" PRId64
        " norm_group=%" PRId64 " threads=%d workspace=%s%s precision=%s",
        ls_counted(ls_subset_samples(session->training, session->problem.training.subset), "sample")
            .text,
        ls_counted(trainer->schedule.steps, "step").text, session->plan.busy_ranks,
        ls_counted(session->problem.ranks, "rank").text, session->settings.training.batch_size,
        choices->micro_batch, choices->norm_group, choices->threads,
        ls_bytes_text(choices->workspace).text, ls_explain_slice(&session->problem, choices).text,
        ls_precision_name(session->settings.training.precision));
    ls_phrase ended = ls_phrase_of(", which ends it; raise %s to go on, or use --restart",
                                   ls_length_key(trainer));
    if (trainer->resumed)
        ls_say(log, LOCKSTEP_NOTICE, "resuming %s after step %" PRId64 "%s", trainer->folder,
               trainer->state.step, ls_has_no_steps_left(trainer) ? ended.text : "");
    if (trainer->resumed &&
        trainer->earlier.resolved.training.precision != session->settings.training.precision)
        ls_say(log, LOCKSTEP_NOTICE, "precision was %s and is now %s, which changes rounding",
               ls_precision_name(trainer->earlier.resolved.training.precision),
               ls_precision_name(session->settings.training.precision));
    if (session->inference_loader && ls_has_positive_class(session) && session->classes.names)
        ls_say(log, LOCKSTEP_INFO,
               "validation: precision, recall and f1 are those of positive_class=%s",
               session->classes.names[trainer->validation.board.positive]);
    say_what_is_too_slow(trainer);
    return 0;
}

static double seconds_per_sample(ls_pace pace) {
    return pace.seconds / pace.samples;
}

/* The lower of the middle two, so that of two ranks it is the faster. */
static double median_pace(const ls_pace *paces, int ranks) {
    int busy = 0;
    for (int rank = 0; rank < ranks; rank++)
        busy += paces[rank].samples > 0;
    double median = 0;
    for (int rank = 0; rank < ranks; rank++) {
        int faster = 0;
        for (int other = 0; other < ranks; other++)
            faster += seconds_per_sample(paces[other]) < seconds_per_sample(paces[rank]);
        if (paces[rank].samples > 0 && 2 * faster < busy &&
            seconds_per_sample(paces[rank]) > median)
            median = seconds_per_sample(paces[rank]);
    }
    return median;
}

int ls_watch_for_straggler(ls_trainer *trainer, ls_error *err) {
    ls_comm *comm = trainer->session.job->comm;
    int ranks = ls_comm_ranks(comm);
    ls_pace mine = {ls_profile_computing(&trainer->profile), (double)trainer->samples};
    LS_TRY(ls_comm_gather(comm, trainer->paces, &mine, sizeof mine, err));
    if (ls_comm_rank(comm) || trainer->warned_of_straggler) return 0;

    double usual = median_pace(trainer->paces, ranks);
    for (int rank = 0; rank < ranks; rank++) {
        ls_pace pace = trainer->paces[rank];
        double expected = usual * pace.samples;
        if (expected <= 0 || pace.seconds < STRAGGLER_RATIO * expected ||
            pace.seconds < expected + STRAGGLER_SECONDS)
            continue;
        ls_say(&trainer->session.job->log, LOCKSTEP_WARNING,
               "rank %d on %s is a straggler: it is %.1f times slower than most, and all wait for "
               "it; check what else runs there",
               rank, ls_comm_host(comm, rank), pace.seconds / expected);
        trainer->warned_of_straggler = true;
    }
    return 0;
}

static json_t *ranks_json(const rank_report *all, const ls_comm *comm) {
    json_t *ranks = json_array();
    for (int rank = 0; rank < ls_comm_ranks(comm); rank++) {
        const rank_report *report = &all[rank];
        // clang-format off
        json_array_append_new(ranks, json_pack("{ss ss sI sI sI sI sI sI}",
            "host", ls_comm_host(comm, rank),
            "device", report->device,
            "samples", (json_int_t)report->samples,
            "bytes_read", (json_int_t)report->bytes_read,
            "planned_host_bytes", (json_int_t)report->planned[LS_HOST],
            "peak_host_bytes", (json_int_t)report->peak[LS_HOST],
            "planned_device_bytes", (json_int_t)report->planned[LS_DEVICE],
            "peak_device_bytes", (json_int_t)report->peak[LS_DEVICE]));
        // clang-format on
    }
    return ranks;
}

static void add_confusion(json_t *summary, const ls_trainer *trainer) {
    const ls_classes *classes = &trainer->session.classes;
    json_t *rows = json_array();
    for (int64_t truth = 0; truth < classes->count; truth++) {
        json_t *row = json_array();
        for (int64_t answer = 0; answer < classes->count; answer++)
            json_array_append_new(
                row, json_integer(trainer->validation.confusion[truth * classes->count + answer]));
        json_array_append_new(rows, row);
    }
    json_object_set_new(summary, "classes", ls_class_names_json(classes));
    json_object_set_new(summary, "confusion", rows);
}

static int add_masks(json_t *summary, const ls_trainer *trainer, ls_error *err) {
    const ls_classes *classes = &trainer->session.classes;
    if (classes->count) json_object_set_new(summary, "classes", ls_class_names_json(classes));
    ls_put_class_metrics(summary, &trainer->validation.measured);
    return ls_add_previews(summary, trainer->validation.previews, &trainer->session, err);
}

/* A start that took no step may have planned otherwise than the one that made the weights. */
static bool follows_plan(const ls_session *session) {
    const ls_settings *made = &session->settings;
    return made->run.backend == session->machine.kind &&
           made->training.micro_batch == session->plan.choices.micro_batch &&
           made->memory.workspace == session->plan.choices.workspace &&
           (!made->memory.slice || made->memory.slice == session->plan.choices.slice);
}

static json_t *summary_json(const ls_trainer *trainer, const rank_report *all) {
    const ls_session *session = &trainer->session;
    ls_explanation subject = ls_session_explanation(session);
    // clang-format off
    json_t *summary = json_pack("{sI sI sI ss sI sI si ss so so so so so}",
        "steps", (json_int_t)trainer->state.step,
        "redone_steps", (json_int_t)trainer->redone_steps,
        "skipped_steps", (json_int_t)trainer->skipped_steps,
        "backend", ls_backend_names[session->settings.run.backend],
        "micro_batch", (json_int_t)session->settings.training.micro_batch,
        "norm_group", (json_int_t)session->plan.choices.norm_group,
        "threads", session->plan.choices.threads,
        "weights_digest", ls_phrase_of("%016" PRIx64, trainer->digest).text,
        "ranks", ranks_json(all, session->job->comm),
        "plan", follows_plan(session) ? ls_explain_json(&subject) : json_null(),
        "seconds", ls_profile_activities_json(&trainer->profile),
        "kernel_seconds", ls_profile_kernels_json(&trainer->profile),
        "limits", ls_profile_limits_json(&trainer->profile));
    // clang-format on
    return summary;
}

static int write_json(const ls_trainer *trainer, const rank_report *all, ls_error *err) {
    /* One of these same weights tells how they were trained, which this start cannot. */
    const char *digest = json_string_value(json_object_get(trainer->summary, "weights_digest"));
    bool stands = digest && trainer->ended.step == trainer->state.step &&
                  strtoull(digest, NULL, 16) == trainer->digest;
    json_t *summary = stands ? json_incref(trainer->summary) : summary_json(trainer, all);
    if (trainer->validation.confusion) add_confusion(summary, trainer);
    if (trainer->validation.room.lists_mistakes)
        ls_add_mistakes(summary, &trainer->validation.mistakes, &trainer->session);
    int status = trainer->validation.previews ? add_masks(summary, trainer, err) : 0;
    char *text = json_dumps(summary, JSON_INDENT(2) | JSON_REAL_PRECISION(6));
    if (!status)
        status = text ? ls_folder_write(trainer, "summary.json", text, err)
                      : LS_FAIL(err, "no memory left for summary.json");
    free(text);
    json_decref(summary);
    return status;
}

int ls_write_summary(ls_trainer *trainer, ls_error *err) {
    ls_comm *comm = trainer->session.job->comm;
    rank_report *all;
    LS_TRY(gather_reports(&all, trainer, err));
    return ls_comm_agree(comm, ls_comm_rank(comm) ? 0 : write_json(trainer, all, err), err);
}
