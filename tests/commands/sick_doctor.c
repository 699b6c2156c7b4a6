/* sick_doctor.c: lockstep_doctor with a fault on the last rank.
 *
 *   sick_doctor KERNEL   that kernel's result is a little wrong
 *   sick_doctor sum      an all-reduce gets one wrong bit
 */
#include <stdio.h>
#include <string.h>

#include "comm/comm.h"

// NOLINTBEGIN(bugprone-reserved-identifier): the linker's names for what it wraps
extern const ls_backend __real_ls_cpu_backend;
ls_backend __wrap_ls_cpu_backend;
__typeof__(ls_comm_collectives) __real_ls_comm_collectives, __wrap_ls_comm_collectives;

static const char *fault = "";
static ls_collectives healthy;
static struct {
    void *items[256];
    int count;
} spoiled;

static int prepare(ls_kernel **kernel, ls_kernel_needs *needs, ls_device *device,
                   const ls_kernel_desc *desc, int64_t limit, ls_error *err) {
    LS_TRY(__real_ls_cpu_backend.prepare(kernel, needs, device, desc, limit, err));
    if (!strcmp(ls_kernel_table[desc->kind].name, fault) && spoiled.count < LS_COUNT(spoiled.items))
        spoiled.items[spoiled.count++] = *kernel;
    return 0;
}

static int run(ls_device *device, ls_kernel *kernel, void *const arguments[LS_ROLES],
               ls_error *err) {
    LS_TRY(__real_ls_cpu_backend.run(device, kernel, arguments, err));
    for (int i = 0; i < spoiled.count; i++)
        if (spoiled.items[i] == kernel)
            *(float *)(arguments[LS_DW] ? arguments[LS_DW] : arguments[LS_Y]) += 0.1F;
    return 0;
}

static int all_reduce(void *context, void *data, int64_t count, ls_reduction how, ls_error *err) {
    if (how == LS_SUM_INT32 && !strcmp(fault, "sum")) *(int32_t *)data ^= 1;
    return healthy.all_reduce(context, data, count, how, err);
}

int __wrap_ls_comm_collectives(ls_collectives *collectives, ls_comm *comm, int64_t most_queued,
                               ls_error *err) {
    LS_TRY(__real_ls_comm_collectives(&healthy, comm, most_queued, err));
    *collectives = healthy;
    collectives->all_reduce = all_reduce;
    return 0;
}

int main(int argc, char **argv) {
    __wrap_ls_cpu_backend = __real_ls_cpu_backend;
    __wrap_ls_cpu_backend.prepare = prepare;
    __wrap_ls_cpu_backend.run = run;
    // NOLINTEND(bugprone-reserved-identifier)

    lockstep_job *job;
    lockstep_error err;
    if (argc != 2 || lockstep_job_open(&job, NULL, &err)) return LOCKSTEP_BAD_INPUT;
    if (lockstep_job_rank(job) == lockstep_job_ranks(job) - 1) fault = argv[1];
    const char *overrides[] = {"backend=cpu", "threads=1"};
    lockstep_answer answer;
    int status = lockstep_doctor(&answer, job, (lockstep_strings){overrides, 2}, &err);
    if (lockstep_job_rank(job) == 0 && answer.text)
        printf("%sstatus %d: %s\n", answer.text, status, status ? err.message : "");
    lockstep_answer_free(&answer);
    lockstep_job_close(job);
    return 0;
}
