/* test_plans.c: random networks under random caps. No plan may overwrite a buffer that is still to
 * be read, touch one that is under way, send a bucket before it is whole, or exceed its cap. */
// clang-format off
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <cmocka.h>
// clang-format on

#include "base/text.h"
#include "kernels/random.h"
#include "plan/search.h"

#ifdef __SANITIZE_ADDRESS__
enum { NETWORKS = 40 };
#else
enum { NETWORKS = 150 };
#endif
enum { LONGEST_CONFIG = 16384 };

typedef struct {
    uint64_t key;
    int64_t drawn;
    char text[LONGEST_CONFIG];
} author;

static int draw(author *from, int limit) {
    return (int)ls_below(from->key, from->drawn++, limit);
}

#define WRITE(from, ...) ls_append((from)->text, sizeof(from)->text, __VA_ARGS__)

/* Layers that keep the shape, so that any of them may follow any other. */
static void write_layers(author *from, int channels, int count, int depth) {
    static const char *const plain[] = {"batchnorm",
                                        "batchnorm",
                                        "relu",
                                        "relu",
                                        "relu6",
                                        "gelu",
                                        "hardswish",
                                        "layernorm",
                                        "instancenorm",
                                        "dropout: {p: 0.5}",
                                        "groupnorm: {groups: 2}",
                                        "maxpool: {kernel: 3, stride: 1, padding: 1}",
                                        "avgpool: {kernel: 3, stride: 1, padding: 1}"};
    for (int i = 0; i < count; i++) {
        int kind = draw(from, LS_COUNT(plain) + (depth < 2 ? 8 : 4));
        if (kind < LS_COUNT(plain)) {
            WRITE(from, "%s, ", plain[kind]);
        } else if (kind < LS_COUNT(plain) + 4) {
            int reach = draw(from, 2);
            WRITE(from, "conv: {out: %d, kernel: %d, padding: %d, groups: %d}, ", channels,
                  2 * reach + 1, reach, draw(from, 3) ? 1 : channels);
        } else if (kind == LS_COUNT(plain) + 7) {
            WRITE(from, "concat: {layers: [maxpool: {kernel: 1}, ");
            write_layers(from, channels, draw(from, 4), depth + 1);
            WRITE(from, "]}, conv_transpose: {out: %d, kernel: 2, padding: same}, ", channels);
        } else {
            WRITE(from, "residual: {layers: [");
            bool like_resnet = !draw(from, 3);
            write_layers(from, channels, 1 + draw(from, 4), depth + 1);
            WRITE(from, "%s], shortcut: [", like_resnet ? "batchnorm" : "");
            write_layers(from, channels, draw(from, 2), depth + 1);
            if (like_resnet) {
                WRITE(from, "batchnorm]}, relu, ");
                continue;
            }
            WRITE(from, "]}, ");
        }
    }
}

static void write_config(author *from) {
    WRITE(from, "model:\n  layers: [");
    for (int stage = 1 + draw(from, 3); stage > 0; stage--) {
        int channels = 2 + 2 * draw(from, 24);
        WRITE(from, "conv: {out: %d, kernel: 3, padding: 1, stride: %d}, ", channels,
              1 + draw(from, 2));
        write_layers(from, channels, draw(from, 8), 0);
    }
    WRITE(from, "%s, linear: {out: classes}]\n",
          draw(from, 2) ? "global_avgpool" : "flatten, batchnorm");
    if (!draw(from, 3))
        WRITE(from, "  freeze: ['0']\n  unfreeze_epoch: %s\n", draw(from, 2) ? "2" : "none");
    WRITE(from, "training: {batch_size: %d, optimizer: %s, clip_norm: %d}\n", 1 + draw(from, 200),
          draw(from, 2) ? "adam" : "sgd", draw(from, 2));
    WRITE(from, "data: {shuffle_buffer: 1MiB}\n");
    if (!draw(from, 2))
        WRITE(from, "memory: {shard_%s: true, slice: %d}\n",
              draw(from, 3) ? "weights" : "gradients", 4096 << 2 * draw(from, 4));
}

/* Corners that chance seldom reaches: a shortcut's norm that is frozen beside one that learns, and
 * folded weights that outweigh the activations. */
static const char *const corners[] = {
    "model: {freeze: [1.shortcut], norm_group: 2, layers: [conv: {out: 8, kernel: 1},"
    " residual: {layers: [batchnorm], shortcut: [batchnorm]}, relu, flatten, linear: {out: 10}]}",
    "training: {batch_size: 2}\n"
    "model: {layers: [global_avgpool, &wide {linear: {out: 200}}, batchnorm, *wide, batchnorm,"
    " *wide, batchnorm, *wide, batchnorm, *wide, batchnorm, linear: {out: 10}]}",
};

static bool meet(const ls_buffer *a, const ls_buffer *b) {
    return a->offset < b->offset + b->bytes && b->offset < a->offset + a->bytes;
}

static bool may_overlay(const ls_program *program, const ls_launch *launch, int output, int input) {
    const ls_kernel_facts *facts = &ls_kernel_table[ls_desc_of(launch)->kind];
    for (const ls_overlay *each = facts->overlays; each < facts->overlays + facts->overlay_count;
         each++)
        if (each->output == launch->roles[output] && each->input == launch->roles[input])
            return ls_may_overlay(ls_desc_of(launch), *each) &&
                   program->buffers[launch->buffers[output]].offset ==
                       program->buffers[launch->buffers[input]].offset;
    return false;
}

typedef enum { OVERWRITTEN, INTACT, UNDER_WAY } buffer_state;

static void check_inputs(const ls_program *program, const ls_launch *launch,
                         const buffer_state *states) {
    const ls_kernel_desc *desc = ls_desc_of(launch);
    for (int k = 0; k < launch->count; k++) {
        int id = ls_scratch_buffer(program, launch, k);
        ls_role role = launch->roles[k];
        if (id && role != LS_REORDERED && role != LS_WORKSPACE) {
            const ls_buffer *own = &program->buffers[launch->buffers[k]];
            int64_t bytes = ls_argument_bytes(desc, role);
            bool in_part = desc->kind == LS_COPY || (desc->kind == LS_ELEMENTWISE && role != LS_Y);
            assert_true(in_part ? bytes <= own->bytes : bytes == own->bytes);
            assert_true(!own->whole || own->offset + own->bytes <= program->buffers[id].bytes);
        }
        if (id && states[id] != INTACT &&
            (!ls_launch_writes(launch, k) || ls_updates_role(desc, role)))
            fail_msg("%s of layer %s reads a buffer that is overwritten or under way",
                     ls_kernel_table[desc->kind].name, launch->layer);
    }
}

static void overwrite(const ls_program *program, int id, buffer_state *states) {
    for (int any = 1; any < program->buffer_count; any++) {
        if (program->buffers[any].whole || !meet(&program->buffers[id], &program->buffers[any]))
            continue;
        assert_int_not_equal(states[any], UNDER_WAY);
        states[any] = any == id ? INTACT : OVERWRITTEN;
    }
}

static void play_collective(const ls_program *program, const ls_launch *launch,
                            buffer_state *states) {
    int id = launch->buffers[0];
    bool starts = launch->collective == LS_START_GATHER || launch->collective == LS_START_SUMS;
    assert_int_equal(program->buffers[id].bytes, 4 * ls_length(launch->span));
    assert_false(launch > program->launches && launch[-1].held);
    if (ls_launch_writes(launch, 0))
        overwrite(program, id, states);
    else
        assert_int_equal(states[id], starts ? INTACT : UNDER_WAY);
    states[id] = starts ? UNDER_WAY : INTACT;
}

/* Plays a launch, keeping track of which buffers are intact. */
static void play(const ls_program *program, const ls_launch *launch, buffer_state *states,
                 int64_t scratch_bytes) {
    if (launch->collective) {
        play_collective(program, launch, states);
        return;
    }
    check_inputs(program, launch, states);
    for (int k = 0; k < launch->count; k++) {
        int id = ls_scratch_buffer(program, launch, k);
        if (!id || !ls_launch_writes(launch, k)) continue;
        const ls_buffer *written = &program->buffers[id];
        assert_true(written->bytes > 0 && written->offset % LS_ALIGNMENT == 0);
        assert_true(written->offset >= 0 && written->offset + written->bytes <= scratch_bytes);
        for (int other = 0; other < launch->count; other++) {
            int beside = ls_scratch_buffer(program, launch, other);
            if (other != k && beside && meet(written, &program->buffers[beside]))
                assert_true(may_overlay(program, launch, k, other));
        }
        overwrite(program, id, states);
    }
    /* Those that are held run at the same time as this one. */
    for (int before = 1; launch - program->launches >= before && launch[-before].held; before++) {
        assert_true(before < LS_MOST_MERGED &&
                    ls_desc_of(launch - before)->kind == ls_desc_of(launch)->kind);
        check_inputs(program, launch - before, states);
    }
}

static void check_program(const ls_program *program, const ls_plan *plan) {
    ls_span scratch = plan->regions[LS_IN_SCRATCH];
    buffer_state *states = test_calloc((size_t)program->buffer_count + 1, sizeof *states);
    for (int round = 0; round < 2; round++) /* the second micro-batch skips the prologue */
        for (int i = round ? program->prologue : 0; i < program->launch_count; i++)
            play(program, &program->launches[i], states, scratch.end - scratch.first);
    assert_false(program->launches[program->launch_count - 1].held);
    assert_false(program->prologue && program->launches[program->prologue - 1].held);
    assert_true(!program->output || states[program->output] == INTACT);
    for (int id = 1; id < program->buffer_count; id++)
        assert_int_not_equal(states[id], UNDER_WAY);
    test_free(states);
}

/* Ranks run micro-batches of different sizes side by side. */
static uint64_t digest_of_collectives(const ls_program *program) {
    uint64_t digest = 0;
    for (const ls_launch *launch = program->launches;
         launch < program->launches + program->launch_count; launch++)
        if (launch->collective)
            digest = ls_random(ls_random(digest + launch->collective, launch->span.first),
                               launch->span.end);
    return digest;
}

static void check_buckets(const ls_phase_plan *phase, const ls_program *program, int64_t extent) {
    int64_t covered = 0;
    for (int b = 0; b < phase->bucket_count; b++) {
        ls_span span = phase->buckets[b].span;
        const ls_launch *later = program->launches + program->bucket_ends[b];
        assert_int_equal(span.first, covered);
        covered = span.end;
        assert_false(later[-1].held);
        for (; later < program->launches + program->launch_count; later++)
            if (ls_desc_of(later)->kind == LS_ACCUMULATE)
                assert_true(
                    program->buffers[later->buffers[ls_find_argument(later, LS_SUMS)]].offset >=
                    4 * span.end);
    }
    assert_int_equal(covered, extent);
}

static void check_plan(const ls_plan *plan, const ls_problem *problem) {
    for (ls_phase number = 0; number < LS_TRAINING_PHASES; number++) {
        const ls_phase_plan *phase = &plan->phases[number];
        for (int i = 0; i < phase->micro_count; i++) {
            check_program(&phase->micro[i], plan);
            assert_true(digest_of_collectives(&phase->micro[i]) ==
                        digest_of_collectives(phase->micro));
            if (plan->choices.shard < LS_SHARD_GRADIENTS)
                check_buckets(phase, &phase->micro[i], problem->network->learned[number]);
        }
    }
    check_program(&plan->inference, plan);
    for (ls_region a = 0; a < LS_REGIONS; a++)
        for (ls_region b = 0; b < a; b++)
            assert_true(plan->regions[a].end <= plan->regions[b].first ||
                        plan->regions[b].end <= plan->regions[a].first);
    assert_true(plan->arena_bytes < plan->bytes[problem->arena_side]);
}

#define MUST(call) \
    if (call) fail_msg("%s\n%s", err.message, from.text)

typedef struct {
    int fitted, recomputed, sharded[LS_SHARD_WEIGHTS + 1];
    int held, added_in_place, narrow, two_norms, passed_masks; /* launches */
} coverage;

static void count_fusions(coverage *seen, const ls_program *program) {
    for (const ls_launch *launch = program->launches;
         launch < program->launches + program->launch_count; launch++) {
        if (launch->collective) continue;
        const ls_kernel_desc *desc = ls_desc_of(launch);
        seen->held += launch->held;
        seen->added_in_place += desc->gradient.adds_to_dx;
        seen->narrow += desc->gradient.narrow_dw;
        seen->two_norms += ls_has_role(desc, LS_NORM_STATS);
        seen->passed_masks += desc->kind == LS_NORM_GRAD && ls_has_role(desc, LS_MASK) &&
                              !ls_has_role(desc, LS_DRESIDUAL);
    }
}

static void try_network(coverage *seen, ls_comm *comm, int number) {
    author from = {.key = ls_random(2026, number)};
    if (number / 4 < LS_COUNT(corners))
        WRITE(&from, "%s", corners[number / 4]);
    else
        write_config(&from);
    ls_pool pool = {0};
    ls_error err;
    ls_settings settings;
    ls_network network;
    ls_sample_form form = {{1, 8 + draw(&from, 40), 8 + draw(&from, 40), 3}, 2, .stored = LS_U8};
    MUST(ls_settings_read(&settings, from.text, "random", (lockstep_strings){0}, &pool, &err));
    MUST(ls_network_build(&network, &settings.model, &form, 10, &pool, &err));

    bool on_gpu = number % 2;
    settings.training.precision = number % 4 == 1 ? LS_MIXED_FP16 : LS_FP32;
    ls_device_facts facts = {0};
    ls_kernel_cache kernels = {on_gpu ? &ls_deviceless_backend : &ls_cpu_backend, .facts = &facts};
    ls_device_request request = {.threads = 1,
                                 .local_ranks = 1,
                                 .precision = settings.training.precision,
                                 .deviceless = on_gpu ? "t4" : NULL};
    MUST(kernels.backend->open(&kernels.device, &facts, &request, &err));
    ls_source source = {.form = form, .used = true};
    ls_problem problem = {&settings,
                          &network,
                          source,
                          source,
                          .ranks = 1 + draw(&from, 4),
                          .threads = 1,
                          .kernels = &kernels,
                          .arena_side = on_gpu ? LS_DEVICE : LS_HOST,
                          .caps = {LS_TOO_LARGE, LS_TOO_LARGE},
                          .one_rank_cap = LS_TOO_LARGE,
                          .device_library_bytes = facts.library_bytes};
    problem.rank = draw(&from, problem.ranks);
    ls_plan plan = {0};
    ls_finding finding;
    MUST(ls_plan_search(&plan, &finding, &problem, NULL, comm, &err));
    assert_true(finding.fits);
    check_plan(&plan, &problem);

    int64_t *cap = &problem.caps[problem.arena_side];
    *cap = plan.bytes[problem.arena_side] - plan.arena_bytes * draw(&from, 110) / 100;
    problem.one_rank_cap = problem.caps[LS_HOST];
    MUST(ls_plan_search(&plan, &finding, &problem, NULL, comm, &err));
    check_plan(&plan, &problem);
    assert_int_equal(finding.fits, plan.bytes[problem.arena_side] <= *cap);
    count_fusions(seen, plan.phases[ls_last_phase(&plan)].micro);
    seen->fitted += finding.fits;
    seen->recomputed += finding.fits && plan.choices.recompute;
    seen->sharded[plan.choices.shard] += finding.fits;

    ls_plan_free(&plan);
    ls_kernel_cache_free(&kernels);
    kernels.backend->close(kernels.device);
    ls_pool_free(&pool);
}

static void test_random_networks_and_caps(void **state) {
    (void)state;
    ls_comm *comm;
    ls_error err;
    coverage seen = {0};
    assert_int_equal(ls_comm_open(&comm, NULL, false, &err), 0);
    for (int number = 0; number < NETWORKS; number++)
        try_network(&seen, comm, number);
    ls_comm_close(comm);
    assert_in_range(seen.fitted, NETWORKS / 2, NETWORKS - 1);
    assert_true(seen.recomputed > NETWORKS / 20);
    for (int level = 0; level < LS_COUNT(seen.sharded); level++)
        assert_true(seen.sharded[level] > 0);
    assert_true(seen.held && seen.added_in_place && seen.narrow && seen.two_norms &&
                seen.passed_masks);
}

static void test_random_buffers_never_overlap(void **state) {
    (void)state;
    enum { COUNT = 120 };
    for (int seed = 0; seed < 40; seed++) {
        author from = {.key = ls_random(7, seed)};
        ls_lifetime buffers[COUNT];
        for (ls_lifetime *each = buffers; each < buffers + COUNT; each++) {
            *each = (ls_lifetime){(int64_t)(1 + draw(&from, 9)) << draw(&from, 34),
                                  .first = draw(&from, 60)};
            each->last = each->first + draw(&from, 1 + seed);
        }
        ls_pool pool = {0};
        ls_error err;
        ls_placement placement;
        assert_int_equal(ls_place_lifetimes(&placement, buffers, COUNT, 0, &pool, &err), 0);
        assert_true(placement.lower_bound <= placement.bytes);
        for (const ls_lifetime *a = buffers; a < buffers + COUNT; a++) {
            assert_true(a->offset >= 0 && a->offset + a->bytes <= placement.bytes);
            for (const ls_lifetime *b = buffers; b < a; b++)
                assert_true(a->last < b->first || b->last < a->first ||
                            a->offset + a->bytes <= b->offset || b->offset + b->bytes <= a->offset);
        }
        ls_pool_free(&pool);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_random_buffers_never_overlap),
        cmocka_unit_test(test_random_networks_and_caps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
