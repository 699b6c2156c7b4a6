/* rig.c: runs a trial on a device, with guards around every argument. */
#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "tests/kernels/trial.h"

#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/asan_interface.h>
#else
#define ASAN_POISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#define ASAN_UNPOISON_MEMORY_REGION(address, size) ((void)(address), (void)(size))
#endif

enum { GUARD_BYTES = 512, POISON = 0xff }; /* NaN in every floating-point type */

#define EXPECT_OK(call)                        \
    do {                                       \
        if (call) fail_msg("%s", err.message); \
    } while (0)

/* Where a trial's arguments lie in the arena. */
typedef struct {
    int64_t offset[LS_ROLES], bytes[LS_ROLES], end;
    void *own[LS_ROLES];
} placement;

/* Where each argument has its own allocation, the arena is only for tests of the queues. */
static int take_arena(rig *bench, ls_error *err) {
    void *arena;
    LS_TRY(bench->backend->queues->allocate(
        &arena, bench->device, bench->facts.separate_buffers ? 64 * LS_KIB : bench->bytes, err));
    bench->arena = arena;
    return 0;
}

int open_rig(rig *bench, const ls_backend *backend, const ls_device_request *request, int64_t bytes,
             ls_error *err) {
    *bench = (rig){.backend = backend, .precision = request->precision, .bytes = bytes};
    LS_TRY(backend->open(&bench->device, &bench->facts, request, err));
    if (!backend->queues) {
        bench->image = bench->arena = aligned_alloc(LS_ALIGNMENT, bench->bytes);
        return bench->image ? 0 : LS_FAIL(err, "no memory for the arena");
    }
    void *image;
    LS_TRY(backend->queues->allocate_pinned(&image, bench->device, bench->bytes, err));
    bench->image = image;
    return take_arena(bench, err);
}

void wait_for_rig(rig *bench, ls_stream stream) {
    ls_error err;
    EXPECT_OK(bench->backend->queues->signal(bench->device, stream, 0, &err));
    for (bool reached = false; !reached; sched_yield())
        EXPECT_OK(bench->backend->queues->query(&reached, bench->device, 0, &err));
}

void close_rig(rig *bench) {
    if (!bench->backend->queues) free(bench->image);
    bench->backend->close(bench->device);
}

/* Each argument gets no more alignment than a back end is promised. */
static void place(placement *places, ls_role role, int64_t bytes) {
    uint64_t aligned = ROLE(X) | ROLE(Y) | ROLE(DX) | ROLE(DY) | ROLE(RESIDUAL) | ROLE(DRESIDUAL) |
                       ROLE(REORDERED) | ROLE(WORKSPACE) | ROLE(MASK) | ROLE(INDEX) | ROLE(X2);
    places->offset[role] = ls_round_up(places->end + GUARD_BYTES, LS_ALIGNMENT) +
                           (LS_ROLE_BIT(role) & aligned ? 0 : 16);
    places->bytes[role] = bytes;
    places->end = places->offset[role] + bytes;
}

/* For a memory checker, each argument moves to an allocation of its own, and back. */
static void separate(rig *bench, placement *places) {
    ls_error err;
    for (ls_role role = 0; role < LS_ROLES; role++) {
        for (ls_role other = 0; places->bytes[role] && other < role; other++)
            if (places->offset[other] == places->offset[role])
                places->own[role] = places->own[other];
        if (!places->bytes[role] || places->own[role]) continue;
        EXPECT_OK(bench->backend->queues->allocate(&places->own[role], bench->device,
                                                   places->bytes[role], &err));
        EXPECT_OK(bench->backend->queues->upload(
            bench->device, LS_COMPUTE_STREAM, places->own[role],
            bench->image + places->offset[role], places->bytes[role], &err));
    }
}

static void gather(rig *bench, const placement *places) {
    const ls_queues *queues = bench->backend->queues;
    ls_error err;
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (places->own[role])
            EXPECT_OK(queues->download(bench->device, LS_COMPUTE_STREAM,
                                       bench->image + places->offset[role], places->own[role],
                                       places->bytes[role], &err));
    wait_for_rig(bench, LS_COMPUTE_STREAM);
    EXPECT_OK(queues->free_all(bench->device, &err));
    EXPECT_OK(take_arena(bench, &err));
}

static void launch(rig *bench, ls_kernel *kernel, const placement *places, uint64_t roles) {
    void *arguments[LS_ROLES] = {0};
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (places->bytes[role] && LS_ROLE_BIT(role) & (roles | ROLE(WORKSPACE)))
            arguments[role] =
                places->own[role] ? places->own[role] : bench->arena + places->offset[role];
    ls_error err;
    EXPECT_OK(bench->backend->run(bench->device, kernel, arguments, &err));
}

static void send_image(rig *bench, const placement *places, int64_t bytes) {
    const ls_queues *queues = bench->backend->queues;
    ls_error err;
    if (queues) {
        EXPECT_OK(queues->upload(bench->device, LS_COMPUTE_STREAM, bench->arena, bench->image,
                                 bytes, &err));
        return;
    }
    ASAN_POISON_MEMORY_REGION(bench->image, (size_t)bytes);
    for (ls_role role = 0; role < LS_ROLES; role++)
        ASAN_UNPOISON_MEMORY_REGION(bench->image + places->offset[role],
                                    (size_t)places->bytes[role]);
}

static void fetch_image(rig *bench, int64_t bytes) {
    const ls_queues *queues = bench->backend->queues;
    ASAN_UNPOISON_MEMORY_REGION(bench->image, (size_t)bytes);
    if (!queues) return;
    ls_error err;
    EXPECT_OK(queues->download(bench->device, LS_COMPUTE_STREAM, bench->image, bench->arena, bytes,
                               &err));
    wait_for_rig(bench, LS_COMPUTE_STREAM);
}

/* Takes the outputs, and poisons every argument, after which the image must be all poison. */
static void collect(trial *subject, char *image, const placement *places, int64_t bytes) {
    uint64_t writes = ls_kernel_table[subject->desc.kind].writes & subject->desc.roles;
    uint64_t lost = ROLE(REORDERED) | writes;
    for (ls_role output = 0; output < LS_ROLES; output++) {
        if (!(LS_ROLE_BIT(output) & writes)) continue;
        memcpy(subject->data[output], image + places->offset[output],
               (size_t)subject->bytes[output]);
        for (ls_role input = 0; input < LS_ROLES; input++)
            if (places->offset[input] == places->offset[output]) lost |= LS_ROLE_BIT(input);
    }
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (subject->data[role] && !(LS_ROLE_BIT(role) & lost) &&
            memcmp(subject->data[role], image + places->offset[role],
                   (size_t)subject->bytes[role]) != 0)
            fail_msg("%s: changed its input, role %d", describe_kernel(&subject->desc), role);
    for (ls_role role = 0; role < LS_ROLES; role++)
        memset(image + places->offset[role], POISON, (size_t)places->bytes[role]);
    if (*image != (char)POISON || memcmp(image, image + 1, (size_t)bytes - 1) != 0)
        fail_msg("%s: wrote outside its arguments", describe_kernel(&subject->desc));
}

/* Returns false if it does not fit. */
static bool prepare(ls_kernel **kernel, ls_kernel_needs *needs, rig *bench,
                    const ls_kernel_desc *desc, int64_t limit) {
    ls_error err;
    int rc = bench->backend->prepare(kernel, needs, bench->device, desc, limit, &err);
    if (rc && rc != LOCKSTEP_NO_FIT) fail_msg("%s: %s", describe_kernel(desc), err.message);
    if (!rc && needs->workspace > limit) fail_msg("%s: over its limit", describe_kernel(desc));
    return !rc;
}

bool run_on_rig(rig *bench, trial *subject, int64_t workspace_limit, unsigned overlays) {
    const ls_kernel_desc *desc = &subject->desc;
    ls_kernel *kernel = NULL, *reorderer = NULL;
    ls_kernel_needs needs = {0}, reordering = {0};
    if (!prepare(&kernel, &needs, bench, desc, workspace_limit)) return false;
    ls_kernel_desc reorder = *desc;
    reorder.kind = desc->kind == LS_CONV || bench->facts.one_reordering ? LS_REORDER_FOR_CONV
                                                                        : LS_REORDER_FOR_CONV_GRAD;
    reorder.roles = ROLE(W) | ROLE(REORDERED);
    if (ls_has_role(desc, LS_U)) {
        reorder.kind = desc->kind == LS_LSTM || bench->facts.one_reordering
                           ? LS_REORDER_FOR_LSTM
                           : LS_REORDER_FOR_LSTM_GRAD;
        reorder.roles |= ROLE(U);
    }
    if (ls_has_role(desc, LS_REORDERED) || ls_has_role(desc, LS_U))
        assert_true(prepare(&reorderer, &reordering, bench, &reorder, workspace_limit));

    placement places = {0};
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (subject->data[role])
            place(&places, reordering.reordered && role == LS_REORDERED ? LS_W : role,
                  subject->bytes[role]);
    if (reordering.reordered) place(&places, LS_REORDERED, reordering.reordered);
    place(&places, LS_WORKSPACE, ls_max(needs.workspace, reordering.workspace));
    int64_t bytes = places.end + GUARD_BYTES;
    assert_true(bytes <= bench->bytes);

    memset(bench->image, POISON, (size_t)bytes);
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (subject->data[role])
            memcpy(bench->image +
                       places.offset[reordering.reordered && role == LS_REORDERED ? LS_W : role],
                   subject->data[role], (size_t)subject->bytes[role]);
    const ls_kernel_facts *facts = &ls_kernel_table[desc->kind];
    for (int i = 0; i < facts->overlay_count; i++) {
        if (!(overlays >> i & 1)) continue;
        ls_overlay overlay = facts->overlays[i];
        memset(bench->image + places.offset[overlay.output], POISON,
               (size_t)places.bytes[overlay.output]);
        places.offset[overlay.output] = places.offset[overlay.input];
    }

    bool apart = bench->facts.separate_buffers;
    if (apart)
        separate(bench, &places);
    else
        send_image(bench, &places, bytes);
    if (reordering.reordered) launch(bench, reorderer, &places, reorder.roles);
    launch(bench, kernel, &places, desc->roles | ROLE(REORDERED));
    if (apart)
        gather(bench, &places);
    else
        fetch_image(bench, bytes);
    collect(subject, bench->image, &places, bytes);
    bench->backend->release(reorderer);
    bench->backend->release(kernel);
    return true;
}
