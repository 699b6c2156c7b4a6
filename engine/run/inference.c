#include "run/inference.h"

#include "base/clock.h"
#include "kernels/convert.h"
#include "run/sharding.h"
#include "run/target_units.h"

int ls_infer(ls_runner *runner, const ls_batch *batch, int64_t count, ls_error *err) {
    const ls_program *program = &runner->plan->inference;
    int64_t outputs = ls_score_count(runner->problem->network, &runner->problem->inference.form);
    ls_dtype dtype = ls_activation_dtype(runner->problem->settings->training.precision);
    int64_t row = outputs * ls_dtype_bytes(dtype);
    char *raw = runner->transfers[LS_FOR_RAW_SCORES];
    int64_t most = count;
    if (runner->plan->choices.shard == LS_SHARD_WEIGHTS && !runner->alone)
        LS_TRY(ls_comm_combine(runner->comm, &most, 1, LS_GREATEST, err));
    for (int64_t first = 0; first < most; first += program->samples) {
        if (first >= count) {
            LS_TRY(ls_stand_by(runner, program, err));
            continue;
        }
        LS_TRY(
            ls_runner_feed(runner, program, batch, &runner->problem->inference.form, first, err));
        LS_TRY(ls_runner_run_span(runner, program, program->prologue, program->launch_count, err));
        LS_TRY(ls_runner_get_output(runner, raw + first * row, program, err));
        LS_TRY(ls_runner_release(runner, err));
    }
    LS_TRY(ls_runner_wait(runner, err));
    float *scores = runner->transfers[LS_FOR_SCORES];
    for (int64_t i = 0; i < count * outputs; i++)
        scores[i] = ls_load(raw, i, dtype);
    ls_scores_to_data_units(scores, count * outputs, runner->problem);
    return 0;
}

int ls_infer_rehearse(ls_runner *runner, ls_error *err) {
    for (int round = 0; round < (runner->queues ? 1 + LS_SLOTS : 1); round++) {
        runner->primed = NULL;
        LS_TRY(ls_infer(runner, &runner->batches[0], 1, err));
    }
    return 0;
}

int ls_agree_to_go_on(ls_comm *comm, const ls_log *log, int status, ls_error *err) {
    int64_t any[] = {status != 0, log->stop_requested};
    ls_error trouble;
    if (ls_comm_combine(comm, any, LS_COUNT(any), LS_GREATEST, &trouble)) {
        *err = trouble;
        return err->status;
    }
    if (any[0]) return ls_comm_agree(comm, status, err);
    return any[1] ? ls_comm_agree(comm, LS_ERROR(err, LOCKSTEP_STOPPED, "stopped on request"), err)
                  : 0;
}

int ls_infer_all(ls_runner *runner, ls_loader *loader, ls_log *log, const char *task,
                 ls_score_reader *reader, void *context, ls_error *err) {
    const ls_problem *problem = runner->problem;
    int64_t total = ls_subset_samples(problem->inference.dataset, problem->inference.subset);
    ls_batch *batch = &runner->batches[0];
    double started = ls_now();
    ls_loader_seek(loader, 0, 0);
    for (int64_t done = 0;;) {
        LS_TRY(ls_agree_to_go_on(runner->comm, log, ls_loader_next(batch, loader, err), err));
        if (!batch->samples) return 0;
        int64_t mine = ls_rank_samples(batch->samples, runner->plan->choices.micro_batch,
                                       problem->rank, problem->ranks);
        LS_TRY(ls_infer(runner, batch, mine, err));
        LS_TRY(reader(context, runner, batch, mine, err));
        done += batch->samples;
        ls_show_samples(log, task, done, total, started);
    }
}
