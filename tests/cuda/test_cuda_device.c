/* test_cuda_device.c: what the kernel suite does not reach: the seams of the GPU's tiling, streams,
 * graphs, and NCCL on one rank. */
#include <sched.h>
#include <string.h>

#include "kernels/cuda/tiling.h"
#include "tests/cuda/module.h"
#include "tests/kernels/cases.h"

static ls_error err;

#define OK(call)                               \
    do {                                       \
        if (call) fail_msg("%s", err.message); \
    } while (0)

static rig *bench_of(void **state) {
    if (!*state) skip();
    return *state;
}

static void check(rig *bench, ls_kernel_desc desc, dice *random) {
    desc.precision = bench->precision;
    trial want = make_trial(&desc, random), got = copy_trial(&want);
    assert_true(run_on_rig(bench, &got, 64 * LS_MIB, 0));
    run_reference(&want);
    expect_close(&got, &want);
    free_trial(&got);
    free_trial(&want);
}

static const ls_kernel_kind tiled_kinds[] = {
    LS_NORM_MEASURE,    LS_NORM,      LS_NORM_GRAD,      LS_GROUPNORM,
    LS_GROUPNORM_GRAD,  LS_NORM_POOL, LS_NORM_POOL_GRAD, LS_ACTIVATION,
    LS_ACTIVATION_GRAD, LS_MAXPOOL,   LS_MAXPOOL_GRAD,   LS_AVGPOOL,
    LS_AVGPOOL_GRAD,    LS_TRANSPOSE, LS_NORM_RECALL,    LS_NORM_COMMIT};

/* Three tiles, the last of them short; whole vec8s, and ragged ones. */
static void test_channels_span_several_tiles(void **state) {
    rig *bench = bench_of(state);
    dice random = {.key = 1};
    for (int i = 0; i < 2 * LS_COUNT(tiled_kinds); i++) {
        ls_kernel_desc desc = random_desc(tiled_kinds[i / 2], false, &random);
        desc.x.c = desc.y.c = i % 2 ? 2 * LS_TILE_CHANNELS + 24 : 2 * LS_TILE_CHANNELS + 6;
        if (desc.count) desc.count = 2; /* groups of channels that are wider than a warp */
        check(bench, desc, &random);
    }
}

/* More tables than the block that adds them has rows: of chunks, and then of groups. */
static void test_sums_span_many_tables(void **state) {
    enum { ROWS = LS_BLOCK_THREADS / LS_VEC8, KINDS_THAT_SUM = 5 };
    rig *bench = bench_of(state);
    dice random = {.key = 2};
    for (int i = 0; i < 2 * KINDS_THAT_SUM; i++) {
        ls_kernel_desc desc = random_desc(tiled_kinds[i / 2], false, &random);
        desc.x = desc.y = i % 2 ? (ls_shape){2 * ROWS + 5, 3, 2, 16} : (ls_shape){1, 67, 65, 128};
        desc.norm.group = desc.count ? 0 : 2;
        if (desc.count) desc.count = 4;
        if (ls_has_role(&desc, LS_DY)) desc.roles |= ROLE(DX) | ROLE(DW) | ROLE(DB);
        ls_tiling tiling = ls_tiling_of(&desc);
        assert_true((i % 2 ? tiling.groups : tiling.chunks) > ROWS);
        check(bench, desc, &random);
    }
}

static void test_depthwise_windows_span_several_patches(void **state) {
    static const conv_case layers[] = {{2, 19, 18, 136, 136, 5, 2, 2, 136},
                                       {1, 9, 9, 12, 12, 7, 1, 3, 12}};
    rig *bench = bench_of(state);
    dice random = {.key = 3};
    for (int i = 0; i < LS_COUNT(layers); i++)
        for (ls_kernel_kind kind = LS_CONV; kind <= LS_CONV_GRAD_WEIGHTS; kind++)
            check(bench, conv_desc(kind, &layers[i], &random), &random);
}

/* Padded channels, so the workspace holds the weights' gradient as well as cuDNN's own part. */
static void test_a_workspace_is_shared_with_cudnn(void **state) {
    static const conv_case stem = {2, 20, 20, 3, 16, 7, 2, 3, 1};
    rig *bench = bench_of(state);
    dice random = {.key = 5};
    for (ls_kernel_kind kind = LS_CONV; kind <= LS_CONV_GRAD_WEIGHTS; kind++) {
        ls_kernel_desc desc = conv_desc(kind, &stem, &random);
        desc.x.c = 4;
        if (kind == LS_CONV_GRAD_WEIGHTS) desc.roles |= ROLE(DB);
        check(bench, desc, &random);
    }
}

static void test_one_block_covers_more_values_than_it_has_threads(void **state) {
    rig *bench = bench_of(state);
    dice random = {.key = 4};
    for (int i = 0; i < 8; i++) {
        ls_kernel_desc desc = random_desc(i % 4 ? LS_CHECK_STEP : LS_CLIP, false, &random);
        desc.count = 2 * LS_BLOCK_THREADS + 3;
        check(bench, desc, &random);
    }
}

static void test_a_tensor_past_32_bits_does_not_fit(void **state) {
    rig *bench = bench_of(state);
    ls_kernel *kernel;
    ls_kernel_needs needs;
    ls_shape shape = {1 << 15, 32, 32, 64};
    ls_kernel_desc desc = {LS_ACTIVATION, .roles = ROLE(X) | ROLE(Y), .x = shape, .y = shape};
    assert_int_equal(bench->backend->prepare(&kernel, &needs, bench->device, &desc, 0, &err),
                     LOCKSTEP_NO_FIT);
    assert_non_null(strstr(err.message, "lower micro_batch"));
}

static void hand_over(rig *bench, ls_stream from, ls_stream to) {
    OK(bench->backend->queues->signal(bench->device, from, 1, &err));
    OK(bench->backend->queues->wait(bench->device, to, 1, &err));
}

static void fetch(rig *bench, ls_stream stream, int64_t bytes) {
    const ls_queues *queues = bench->backend->queues;
    OK(queues->download(bench->device, stream, bench->image, bench->arena, bytes, &err));
    wait_for_rig(bench, stream);
}

/* Recording runs nothing, and each replay reads the arena as it then is. */
static void test_a_recording_replays_on_new_values(void **state) {
    struct memory {
        float gradient[4];
        int32_t sums[4];
        ls_control control;
        uint8_t codes[4], bounds[4];
    };
    rig *bench = bench_of(state);
    const ls_queues *queues = bench->backend->queues;
    struct memory *host = (void *)bench->image, *device = (void *)bench->arena;
    void *arguments[LS_ROLES] = {[LS_DW] = device->gradient,
                                 [LS_SUMS] = device->sums,
                                 [LS_CODES] = device->codes,
                                 [LS_CONTROL] = &device->control,
                                 [LS_BOUNDS] = device->bounds};
    ls_kernel_desc desc = {LS_ACCUMULATE, .sums = {{1, 4, 0}, .rows = {0, 1}},
                           .roles =
                               ROLE(DW) | ROLE(SUMS) | ROLE(CODES) | ROLE(CONTROL) | ROLE(BOUNDS)};
    ls_kernel *kernel;
    ls_kernel_needs needs;
    ls_recording *recording;
    *host = (struct memory){.gradient = {1, 2, 3, -4}, .control.unscale = 1};
    OK(bench->backend->prepare(&kernel, &needs, bench->device, &desc, 0, &err));
    OK(queues->begin_recording(bench->device, &err));
    OK(bench->backend->run(bench->device, kernel, arguments, &err));
    OK(queues->end_recording(&recording, bench->device, &err));
    for (int halvings = 0; halvings < 3; halvings++) {
        memset(host->codes, 150 - halvings, sizeof host->codes); /* 1, 1/2 and 1/4 */
        OK(queues->upload(bench->device, LS_COPY_STREAM, device, host, sizeof *host, &err));
        hand_over(bench, LS_COPY_STREAM, LS_COMPUTE_STREAM);
        OK(queues->replay(bench->device, recording, &err));
        fetch(bench, LS_COMPUTE_STREAM, sizeof *host);
    }
    assert_memory_equal(host->sums, ((int32_t[]){7, 14, 21, -28}), sizeof host->sums);
    bench->backend->release(kernel);
}

/* All that one GPU can show of NCCL: it starts, takes each type, and leaves the values alone. */
static void test_one_rank_sums_with_itself(void **state) {
    static const int64_t values[] = {-1, 1, INT64_MAX, 1234567890123};
    rig *bench = bench_of(state);
    const ls_queues *queues = bench->backend->queues;
    char token[LS_RENDEZVOUS_BYTES];
    ls_collectives nccl;
    OK(queues->rendezvous(token, bench->device, &err));
    OK(queues->connect(&nccl, bench->device, token, 0, 1, &err));
    for (bool busy = true; busy; sched_yield())
        OK(nccl.poll(nccl.context, &busy, &err));
    memcpy(bench->image, values, sizeof values);
    OK(queues->upload(bench->device, LS_COMPUTE_STREAM, bench->arena, bench->image, sizeof values,
                      &err));
    fetch(bench, LS_COMPUTE_STREAM, sizeof values);
    memset(bench->image, 0, sizeof values);
    OK(nccl.all_reduce(nccl.context, bench->arena, 8, LS_SUM_INT32, &err));
    OK(nccl.all_reduce(nccl.context, bench->arena, 4, LS_SUM_INT64, &err));
    OK(nccl.all_reduce(nccl.context, bench->arena, 32, LS_MAX_UINT8, &err));
    OK(nccl.reduce(nccl.context, bench->arena, 8, 0, &err));
    OK(nccl.broadcast(nccl.context, bench->arena, sizeof values, 0, &err));
    hand_over(bench, LS_SUM_STREAM, LS_COPY_STREAM);
    fetch(bench, LS_COPY_STREAM, sizeof values);
    assert_memory_equal(bench->image, values, sizeof values);
}

int main(void) {
    rig storage, *bench = open_gpu_rig(&storage, LS_MIXED_FP16, SUITE_BYTES);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(test_channels_span_several_tiles, bench),
        cmocka_unit_test_prestate(test_sums_span_many_tables, bench),
        cmocka_unit_test_prestate(test_depthwise_windows_span_several_patches, bench),
        cmocka_unit_test_prestate(test_a_workspace_is_shared_with_cudnn, bench),
        cmocka_unit_test_prestate(test_one_block_covers_more_values_than_it_has_threads, bench),
        cmocka_unit_test_prestate(test_a_tensor_past_32_bits_does_not_fit, bench),
        cmocka_unit_test_prestate(test_a_recording_replays_on_new_values, bench),
        cmocka_unit_test_prestate(test_one_rank_sums_with_itself, bench),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    if (bench) close_rig(bench);
    return failures != 0;
}
