#include "plan/pipeline.h"

#include "ir/verify.h"
#include "passes/passes.h"

typedef struct {
    ls_pipeline *self;
    ls_graph before;
    ls_rewrite rewrite;
    ls_error *err;
} stage;

/* The graph so far becomes the one to rewrite, and the one before that is freed. */
static int begin(stage *next) {
    ls_pipeline *self = next->self;
    ls_pool *pool = &self->pools[self->current ^= 1];
    ls_pool_free(pool);
    next->before = self->graph;
    return ls_rewrite_begin(&next->rewrite, &self->graph, &next->before, pool, next->err);
}

static int end(stage *last, int status, const char *name) {
    ls_pipeline *self = last->self;
    self->peak_bytes = ls_max(self->peak_bytes, self->pools[0].taken + self->pools[1].taken);
    return status || !LS_VERIFIES_PASSES ? status : ls_verify(&self->graph, name, last->err);
}

/* Yields the pass's status. */
#define PASS(at, pass, ...) (begin(at) ? (at)->err->status : end(at, pass(__VA_ARGS__), #pass))

static ls_arrival arrival_of(const ls_problem *problem, bool training) {
    const ls_sample_form *form = training ? &problem->training.form : &problem->inference.form;
    const ls_augment_settings *augment = &problem->settings->data.augment;
    ls_arrival arrival = {
        form->stored, form->planar, .channel_multiple = problem->kernels->facts->channel_multiple,
        .length = form->shape.w, .mixed = training && ls_mixes(&problem->settings->training)};
    if (training) /* what moves a mask too is the loader's work */
        arrival.augment = (ls_augmentation){augment->flip && !form->masked,
                                            form->masked ? 0 : (int32_t)augment->crop_padding,
                                            (int32_t)augment->cutout, (float)augment->erase};
    else
        arrival.table_offset = ls_input_table_bytes(problem->network);
    return arrival;
}

static int add_collectives(stage *at, const ls_problem *problem, const ls_choices *choices) {
    bool gathers = choices->shard == LS_SHARD_WEIGHTS;
    ls_shard_request request = {gathers ? problem->network->first_statistic : 0,
                                ls_min(ls_bucket_elements(problem), choices->slice / 4)};
    if (gathers) LS_TRY(PASS(at, ls_defer_weights, &at->rewrite));
    return PASS(at, ls_shard, &at->rewrite, request);
}

int ls_pipeline_run(ls_pipeline *self, const ls_problem *problem, const ls_choices *choices,
                    ls_mode mode, ls_error *err) {
    const ls_training_settings *training = &problem->settings->training;
    const ls_device_facts *facts = problem->kernels->facts;
    const ls_network *network = problem->network;
    /* Ranks may run micro-batches of different sizes, whose collectives must still be the same. */
    int64_t samples = mode.samples;
    mode.samples = choices->micro_batch;
    mode.precision = training->precision;
    mode.norm_group = choices->norm_group;
    mode.truncation = training->bptt;
    *self = (ls_pipeline){mode.training ? network->laid_out : network->tiled, .mode = mode};
    ls_arrival arrival = arrival_of(problem, mode.training);
    ls_objective objective = {training->loss, (float)training->label_smoothing,
                              ls_weighs_classes(training) || training->scale_targets == LS_ON,
                              ls_bound_offset(network, 0)};
    ls_savings savings = {facts->adds_to_dx, facts->narrows_dw,
                          mode.training && !choices->recompute};
    stage at = {self, .err = err};
    ls_rewrite *rewrite = &at.rewrite;
    LS_TRY(PASS(&at, ls_specialize, rewrite, &self->mode, &arrival));
    if (network->takes_any_length) LS_TRY(PASS(&at, ls_unroll, rewrite, &arrival, choices->slice));
    if (network->largest_weight > choices->slice)
        LS_TRY(PASS(&at, ls_slice_layers, rewrite, choices->slice));
    LS_TRY(PASS(&at, ls_fuse_forward, rewrite));
    if (mode.training) LS_TRY(PASS(&at, ls_differentiate, rewrite, &objective));
    LS_TRY(PASS(&at, ls_fuse_rest, rewrite, savings));
    if (mode.training && choices->recompute)
        LS_TRY(PASS(&at, ls_recompute, rewrite, choices->recompute));
    if (choices->shard >= (mode.training ? LS_SHARD_GRADIENTS : LS_SHARD_WEIGHTS))
        LS_TRY(add_collectives(&at, problem, choices));
    ls_pool_free(&self->pools[!self->current]);
    self->mode.samples = samples;
    return 0;
}

void ls_pipeline_close(ls_pipeline *self) {
    ls_pool_free(&self->pools[0]);
    ls_pool_free(&self->pools[1]);
}
