/* Tiles are dealt as samples are, in micro-batches at fixed places. One rank then blends a sample's
 * tiles in their order, whoever ran them, so the ranks change no bit. */
#include "run/tiled.h"

#include "base/clock.h"
#include "data/volume/volumes.h"
#include "run/inference.h"

typedef struct {
    ls_runner *runner;
    ls_tiler *tiler;
    const ls_tiled_pass *pass;
    int64_t micro_batch;
    ls_tile reading, blending;
    int owner;        /* of the sample that is being blended */
    ls_error failure; /* on this rank, which goes on taking tiles until the others have heard */
} tiling;

/* Reads this rank's tiles of the next round. Returns how many all ranks have. */
static int64_t read_round(int64_t *mine, tiling *self) {
    const ls_problem *problem = self->runner->problem;
    int64_t dealt = 0, values = ls_sample_elements(problem->inference.form.shape);
    float *inputs = self->runner->batches[0].inputs;
    for (*mine = 0;
         dealt < self->micro_batch * problem->ranks && ls_next_tile(&self->reading, self->tiler);
         dealt++) {
        if (dealt / self->micro_batch != problem->rank || self->failure.status) continue;
        self->failure.status =
            ls_read_inputs(inputs + (*mine)++ * values, ls_tiler_dataset(self->tiler),
                           self->reading.sample, self->reading.box, &self->failure);
        ls_comm_pulse(self->runner->comm);
    }
    return dealt;
}

static int blend_round(tiling *self, int64_t dealt, ls_error *err) {
    ls_runner *runner = self->runner;
    const ls_problem *problem = runner->problem;
    int64_t count = ls_score_count(problem->network, &problem->inference.form);
    for (int64_t i = 0; i < dealt && ls_next_tile(&self->blending, self->tiler); i++) {
        int ran = (int)(i / self->micro_batch);
        if (self->blending.starts_sample) self->owner = self->pass->on_rank_0 ? 0 : ran;
        bool own = ran == problem->rank, blends = self->owner == problem->rank;
        float *scores =
            own ? (float *)runner->transfers[LS_FOR_SCORES] + i % self->micro_batch * count
                : runner->transfers[LS_FOR_RAW_SCORES];
        ls_piece sent = {own ? self->owner : ran, scores, 4 * count};
        if (own != blends) LS_TRY(ls_comm_exchange(runner->comm, &sent, own, &sent, blends, err));
        if (!blends || self->failure.status) continue;
        self->failure.status =
            ls_blend_tile(self->tiler, &self->blending, scores, self->pass->reader,
                          self->pass->context, &self->failure);
        ls_comm_pulse(runner->comm);
    }
    return 0;
}

int ls_infer_tiles(ls_runner *runner, ls_tiler *tiler, ls_log *log, const ls_tiled_pass *pass,
                   ls_error *err) {
    tiling self = {runner, tiler, pass, .micro_batch = runner->plan->inference.samples};
    int64_t total = 0;
    for (ls_tile tile = {0}; ls_next_tile(&tile, tiler);)
        total++;
    double started = ls_now();
    for (int64_t done = 0, mine;;) {
        int64_t dealt = read_round(&mine, &self);
        if (self.failure.status) *err = self.failure;
        LS_TRY(ls_agree_to_go_on(runner->comm, log, self.failure.status, err));
        if (!dealt) return 0;
        LS_TRY(ls_infer(runner, &runner->batches[0], mine, err));
        LS_TRY(blend_round(&self, dealt, err));
        ls_show_samples(log, pass->task, done += dealt, total, started);
    }
}
