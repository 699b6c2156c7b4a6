/* doctor.c: lockstep_doctor, which says what each rank has to work with, and whether it works. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/answer.h"
#include "base/locale.h"
#include "comm/build.h"
#include "commands/selftest.h"
#include "commands/versions.h"
#include "plan/memory.h"
#include "run/machine.h"

enum { MOST_GPUS = 16 };

typedef struct {
    char name[sizeof(((ls_device_facts *)NULL)->name)];
    int64_t total_bytes, free_bytes; /* 0 on the CPU */
} device_report;

typedef struct {
    char versions[512];
    ls_host_memory memory;
    int64_t cap;
    char cap_origin[48];
    int device_count;
    device_report devices[MOST_GPUS]; /* its own, then those that no rank has */
    ls_peaks fp32, bf16;              /* of one core; zeros on a GPU, or without the instructions */
    int64_t moved_bytes;
    ls_self_test test;
} rank_report;

typedef struct {
    lockstep_job *job;
    ls_pool pool;
    ls_settings settings;
    const char *backend, *reason; /* NULL if none could be opened */
    rank_report mine, *all;
} checkup;

static void add_device(rank_report *report, const ls_device_facts *facts) {
    device_report *device = &report->devices[report->device_count++];
    *device = (device_report){.total_bytes = facts->total_bytes, .free_bytes = facts->free_bytes};
    memcpy(device->name, facts->name, sizeof device->name);
}

/* Local ranks are dealt the GPUs in turn, so the list ends when this rank's comes round again.
 * A GPU that another process has to itself is left out. */
static void add_idle_gpus(rank_report *report, ls_machine *machine) {
    machine->backend->close(machine->device); /* a process has one device open at a time */
    machine->device = NULL;
    bool other = true;
    for (int index = 1; other; index++) {
        ls_device_request request = {1, index, index + 1, .precision = LS_FP32};
        ls_device_facts facts;
        ls_device *device;
        ls_error ignored;
        bool opened = !machine->backend->open(&device, &facts, &request, &ignored);
        machine->backend->close(device);
        other = *facts.identity && strcmp(facts.identity, machine->facts.identity) != 0;
        if (opened && other && report->device_count < MOST_GPUS) add_device(report, &facts);
    }
}

static ls_peaks peaks_of_core(const ls_backend *backend, ls_precision precision, int64_t bytes) {
    ls_device_request request = {1, 0, 1, .precision = precision};
    ls_device_facts facts;
    ls_device *device;
    ls_error ignored;
    ls_peaks peaks = {0};
    void *memory = NULL;
    if (!backend->open(&device, &facts, &request, &ignored) && !*facts.warning &&
        (memory = aligned_alloc(LS_ALIGNMENT, (size_t)bytes)))
        peaks = backend->measure_peaks(device, memset(memory, 1, (size_t)bytes), bytes);
    free(memory);
    backend->close(device);
    return peaks;
}

static void measure_core(rank_report *report, const ls_backend *backend) {
    int64_t room = ls_max((report->cap - ls_resident_bytes()) / 2 / LS_MIB, 1) * LS_MIB;
    report->moved_bytes = ls_min(room, LS_PAST_ANY_CACHE);
    report->fp32 = peaks_of_core(backend, LS_FP32, report->moved_bytes);
    report->bf16 = peaks_of_core(backend, LS_MIXED_BF16, LS_MIB);
}

static void survey_host(checkup *visit) {
    rank_report *mine = &visit->mine;
    mine->memory = ls_read_host_memory("");
    ls_cap cap = ls_host_cap(&mine->memory, visit->settings.memory.host,
                             ls_comm_local_ranks(visit->job->comm), ls_resident_bytes());
    mine->cap = cap.bytes;
    ls_append(mine->cap_origin, sizeof mine->cap_origin, "%s", cap.origin);
    char libraries[512];
    ls_library_versions(libraries, sizeof libraries);
    ls_append(mine->versions, sizeof mine->versions, "lockstep %s, %s", LOCKSTEP_VERSION,
              libraries);
}

static int survey_device(checkup *visit, ls_machine *machine, ls_error *err) {
    rank_report *mine = &visit->mine;
    int status = ls_machine_open(machine, visit->job, &visit->settings, NULL, err);
    add_device(mine, &machine->facts);
    LS_TRY(status);
    ls_append(mine->versions, sizeof mine->versions, ", %s", machine->facts.versions);
    if (machine->kind == LS_CUDA && ls_comm_local_ranks(visit->job->comm) == 1)
        add_idle_gpus(mine, machine);
    if (machine->backend->measure_peaks) measure_core(mine, machine->backend);
    visit->backend = machine->backend->name;
    return LS_PRINT(visit->reason, &visit->pool, err, "%s", machine->reason);
}

/* ---- The answer ---- */

static json_t *limit_json(int64_t bytes) {
    return bytes < INT64_MAX ? json_integer(bytes) : json_null();
}

static json_t *measure_json(double value) {
    return value >= 0 && isfinite(value) ? json_real(value) : json_null();
}

static json_t *peak_json(double value) {
    return value > 0 ? json_real(value) : json_null();
}

static json_t *rank_json(const rank_report *report, const char *host) {
    json_t *devices = json_array();
    for (int i = 0; i < report->device_count; i++)
        json_array_append_new(devices,
                              json_pack("{ss sI sI}", "name", report->devices[i].name,
                                        "total_bytes", (json_int_t)report->devices[i].total_bytes,
                                        "free_bytes", (json_int_t)report->devices[i].free_bytes));
    // clang-format off
    return json_pack("{ss sI sI so so sI ss so ss so so so so so}",
        "host", host,
        "ram_bytes", (json_int_t)report->memory.total,
        "available_bytes", (json_int_t)report->memory.available,
        "cgroup_limit", limit_json(report->memory.group_limit),
        "ulimit", limit_json(report->memory.process_limit),
        "host_cap", (json_int_t)report->cap,
        "host_cap_origin", report->cap_origin,
        "devices", devices,
        "versions", report->versions,
        "core_fp32_flops", peak_json(report->fp32.operations),
        "core_bf16_flops", peak_json(report->bf16.operations),
        "core_bytes_per_second", peak_json(report->fp32.traffic),
        "score_difference", measure_json(report->test.scores),
        "gradient_difference", measure_json(report->test.gradients));
    // clang-format on
}

static void print_device(FILE *out, const char *owner, const device_report *device) {
    (void)fprintf(out, "  %-9s %s", owner, *device->name ? device->name : "no device");
    if (device->total_bytes)
        (void)fprintf(out, ": %s of its own memory, %s free",
                      ls_bytes_text(device->total_bytes).text,
                      ls_bytes_text(device->free_bytes).text);
    (void)fputs("\n", out);
}

static void print_rank(FILE *out, const checkup *visit, int rank) {
    const ls_comm *comm = visit->job->comm;
    const rank_report *report = &visit->all[rank];
    const ls_host_memory *memory = &report->memory;
    if (!rank || strcmp(ls_comm_host(comm, rank), ls_comm_host(comm, rank - 1)) != 0)
        (void)fprintf(
            out, "\n%s: %s of RAM, %s available, cgroup limit %s\n", ls_comm_host(comm, rank),
            ls_bytes_text(memory->total).text, ls_bytes_text(memory->available).text,
            memory->group_limit < INT64_MAX ? ls_bytes_text(memory->group_limit).text : "none");
    print_device(out, ls_phrase_of("rank %d", rank).text, report->devices);
    if (report->fp32.operations > 0)
        (void)fprintf(
            out, "  %-9s one core peaks at %.0f GFLOP/s in fp32%s, and moves %.1f GB/s over %s\n",
            "", report->fp32.operations / 1e9,
            report->bf16.operations > 0
                ? ls_phrase_of(" or %.0f in bf16", report->bf16.operations / 1e9).text
                : "",
            report->fp32.traffic / 1e9, ls_bytes_text(report->moved_bytes).text);
    (void)fprintf(out, "  %-9s may use %s of host memory (%s)\n", "",
                  ls_bytes_text(report->cap).text, report->cap_origin);
    if (strcmp(report->versions, visit->all->versions) != 0)
        (void)fprintf(out, "  %-9s has other versions, which may change the result: %s\n", "",
                      report->versions);
    for (int i = 1; i < report->device_count; i++)
        print_device(out, "no rank", &report->devices[i]);
}

static void print_self_test(FILE *out, const checkup *visit, bool passed) {
    ls_self_test worst = visit->all->test;
    for (int rank = 1; rank < lockstep_job_ranks(visit->job); rank++) {
        worst.scores = fmax(worst.scores, visit->all[rank].test.scores);
        worst.gradients = fmax(worst.gradients, visit->all[rank].test.gradients);
    }
    (void)fprintf(out, "\nself-test: %s\n", passed ? "passed" : "FAILED");
    if (worst.scores >= 0)
        (void)fprintf(out, "  inference      differs from the reference by %.1e\n", worst.scores);
    if (worst.gradients >= 0)
        (void)fprintf(out, "  training step  differs from the reference by %.1e\n",
                      worst.gradients);
    if (worst.sum_bytes)
        (void)fprintf(out, "  all-reduce     is exact, and took %.1f ms for %s\n",
                      1e3 * worst.sum_seconds, ls_bytes_text(worst.sum_bytes).text);
}

static void describe(ls_reply *reply, const checkup *visit, bool passed) {
    const ls_comm *comm = visit->job->comm;
    const ls_self_test *test = &visit->all->test;
    (void)fprintf(reply->text, "versions: %s\n", visit->all->versions);
    if (visit->reason)
        (void)fprintf(reply->text, "backend: %s%s%s\n", visit->backend,
                      *visit->reason ? ", because " : "", visit->reason);
    (void)fprintf(reply->text, "job: %s of %s\n", ls_counted(ls_comm_ranks(comm), "rank").text,
                  ls_counted(visit->settings.run.threads, "thread").text);
    json_t *ranks = json_array();
    for (int rank = 0; rank < ls_comm_ranks(comm); rank++) {
        print_rank(reply->text, visit, rank);
        json_array_append_new(ranks, rank_json(&visit->all[rank], ls_comm_host(comm, rank)));
    }
    print_self_test(reply->text, visit, passed);
    // clang-format off
    json_object_update_new(reply->json, json_pack("{sb ss? sI so sI sf}",
        "passed", passed,
        "backend", visit->backend,
        "threads", (json_int_t)visit->settings.run.threads,
        "ranks", ranks,
        "all_reduce_bytes", (json_int_t)test->sum_bytes,
        "all_reduce_seconds", test->sum_seconds));
    // clang-format on
}

/* What is wrong with the job goes into `finding`, and is part of the answer. */
static int examine(ls_reply *reply, ls_error *finding, checkup *visit, lockstep_strings overrides,
                   ls_error *err) {
    ls_comm *comm = visit->job->comm;
    ls_settings *settings = &visit->settings;
    LS_TRY(ls_check_builds(comm, err));
    LS_TRY(ls_comm_agree(comm, ls_self_test_settings(settings, overrides, &visit->pool, err), err));
    ls_comm_set_timeout(comm, settings->run.timeout);
    if (!settings->run.threads)
        LS_TRY(ls_count_threads(&settings->run.threads, comm, &visit->pool, err));
    LS_TRY(LS_NEW(visit->all, ls_comm_ranks(comm), &visit->pool, err));

    survey_host(visit);
    ls_machine machine;
    int status = survey_device(visit, &machine, finding);
    ls_machine_close(&machine);
    if (!status) status = ls_self_test_run(&visit->mine.test, visit->job, settings, finding);
    finding->status = status;
    if (status && !finding->shared && ls_comm_ranks(comm) > 1) {
        *err = *finding;
        return status;
    }
    LS_TRY(ls_comm_gather_to_all(comm, visit->all, &visit->mine, sizeof visit->mine, err));
    describe(reply, visit, !status);
    return 0;
}

int lockstep_doctor(lockstep_answer *answer, lockstep_job *job, lockstep_strings overrides,
                    lockstep_error *err) {
    LS_USE_C_LOCALE;
    checkup visit = {.job = job, .mine.test = LS_UNTESTED};
    ls_error finding = {0};
    ls_reply reply;
    int status = ls_reply_open(&reply, answer, err);
    if (!status) status = examine(&reply, &finding, &visit, overrides, err);
    ls_pool_free(&visit.pool);
    LS_TRY(ls_reply_close(&reply, status, err));
    if (finding.status) *err = finding;
    return finding.status;
}
