#include "run/engines.h"

#include <string.h>

/* cuDNN may fail to load a kernel without saying why. So on a GPU that is nearly full, with an
 * arena that could be smaller, an engine that fails is first given more room. */
#define NEARLY_FULL LS_GIB
#define LARGE_ARENA (256 * LS_MIB)

typedef struct {
    ls_runner *runner;
    const ls_program *program;
    const ls_launch *launch;
    void *arguments[LS_ROLES];
    bool has_run;
} trial;

static bool writes(const trial *of, ls_role role) {
    return ls_launch_writes(of->launch, ls_find_argument(of->launch, role));
}

/* 0 for an argument that is not in scratch. */
static int scratch_buffer(const trial *of, ls_role role) {
    int k = ls_find_argument(of->launch, role);
    return ls_scratch_buffer(of->program, of->launch, k) ? of->launch->buffers[k] : 0;
}

/* Runs LS_SCRAMBLE, LS_CLEAR or LS_DIGEST over one of the convolution's arguments. */
static int sweep(const trial *of, ls_kernel_kind kind, ls_role role, uint64_t *hash,
                 ls_error *err) {
    const ls_machine *machine = of->runner->machine;
    int id = scratch_buffer(of, role);
    int64_t bytes =
        id ? of->program->buffers[id].bytes
           : ls_argument_bytes(ls_desc_of(of->launch), role == LS_REORDERED ? LS_W : role);
    ls_role swept = kind == LS_CLEAR ? LS_SUMS : LS_BYTES;
    ls_kernel_desc desc = {kind, .roles = LS_ROLE_BIT(swept) | (hash ? LS_ROLE_BIT(LS_HASH) : 0),
                           .count = bytes / 2 * 2};
    void *arguments[LS_ROLES] = {[LS_HASH] = hash};
    arguments[swept] = of->arguments[role];
    ls_kernel *kernel = NULL;
    ls_kernel_needs needs;
    int status = machine->backend->prepare(&kernel, &needs, machine->device, &desc, 0, err);
    if (!status) status = machine->backend->run(machine->device, kernel, arguments, err);
    machine->backend->release(kernel);
    ls_comm_pulse(of->runner->comm);
    return status;
}

/* The second run finds other values where it writes, which must make no difference. */
static int set_up_run(const trial *of, bool second, ls_error *err) {
    for (ls_role role = 0; role < LS_ROLES; role++) {
        if (!of->arguments[role] || (second && !writes(of, role))) continue;
        bool clears = second && !ls_updates_role(ls_desc_of(of->launch), role);
        LS_TRY(sweep(of, clears ? LS_CLEAR : LS_SCRAMBLE, role, NULL, err));
    }
    return 0;
}

/* Takes the failure in `err` for the engine's own, unless the device is full or broken. */
static int blame_engine(ls_engine_fault *fault, const trial *of, ls_error *err) {
    ls_device_memory memory;
    ls_error later;
    if (err->status == LOCKSTEP_NO_FIT || ls_runner_wait(of->runner, &later) ||
        ls_machine_measure(&memory, of->runner->machine, &later))
        return err->status;
    if (of->runner->queues && memory.free < NEARLY_FULL &&
        of->runner->plan->arena_bytes > LARGE_ARENA)
        return err->status = LOCKSTEP_NO_FIT;
    ls_append(fault->cause, sizeof fault->cause, "failed in layer %s (%.*s)", of->launch->layer,
              (int)strcspn(err->message, ";"), err->message);
    return 0;
}

static int run_twice(ls_engine_fault *fault, trial *of, ls_error *err) {
    ls_runner *runner = of->runner;
    const ls_machine *machine = runner->machine;
    uint64_t *hashes = (uint64_t *)(void *)runner->regions[LS_IN_HASHES], found[2] = {0};
    LS_TRY(ls_runner_put_all(runner, LS_IN_HASHES, found, sizeof found, err));
    for (int run = 0; run < 2; run++) {
        LS_TRY(set_up_run(of, run, err));
        of->has_run = true;
        if (machine->backend->run(machine->device, of->launch->kernel->kernel, of->arguments, err))
            return blame_engine(fault, of, err);
        for (ls_role role = 0; role < LS_WORKSPACE; role++)
            if (of->arguments[role] && writes(of, role))
                LS_TRY(sweep(of, LS_DIGEST, role, &hashes[run], err));
    }
    for (ls_role role = 0; role < LS_ROLES; role++)
        if (of->arguments[role] && !scratch_buffer(of, role))
            LS_TRY(sweep(of, LS_CLEAR, role, NULL, err));
    LS_TRY(ls_runner_get_all(runner, found, LS_IN_HASHES, sizeof found, err));
    if (found[0] != found[1])
        ls_append(fault->cause, sizeof fault->cause, "did not repeat its bits in layer %s",
                  of->launch->layer);
    return 0;
}

/* After a fault on a GPU the process can only end. */
static void advise_ban(const trial *of, ls_error *err) {
    lockstep_strings bans = of->runner->problem->settings->run.ban_engines;
    char earlier[512] = "";
    for (int i = 0; i < bans.count; i++)
        ls_append(earlier, sizeof earlier, "%s,", bans.items[i]);
    ls_error_place(err, "layer %s, on trying an engine (ban_engines=[%s%s] avoids it)",
                   of->launch->layer, earlier, ls_engine_name(of->launch));
}

/* On a CPU, trying every layer would add seconds to the start, so each engine runs on its first. */
static bool was_tried(const trial *of) {
    for (const ls_launch *earlier = of->program->launches; earlier < of->launch; earlier++)
        if (of->runner->queues ? earlier->kernel == of->launch->kernel
                               : !strcmp(ls_engine_name(earlier), ls_engine_name(of->launch)))
            return true;
    return false;
}

static int try_program(ls_engine_fault *fault, ls_runner *runner, const ls_program *program,
                       ls_error *err) {
    for (int i = 0; i < program->launch_count && !*fault->cause; i++) {
        trial of = {runner, program, .launch = &program->launches[i]};
        const char *engine = ls_engine_name(of.launch);
        if (!ls_is_library_engine(engine) || was_tried(&of)) continue;
        LS_TRY(ls_runner_locate(of.arguments, runner, program, of.launch, err));
        int status = run_twice(fault, &of, err);
        if (status == LOCKSTEP_FAILED && of.has_run) advise_ban(&of, err);
        LS_TRY(status);
        if (*fault->cause) ls_append(fault->engine.name, sizeof fault->engine.name, "%s", engine);
    }
    return 0;
}

int ls_try_engines(ls_engine_fault *fault, ls_runner *runner, ls_error *err) {
    const ls_plan *plan = runner->plan;
    *fault = (ls_engine_fault){0};
    for (ls_phase phase = 0; phase < LS_TRAINING_PHASES; phase++)
        for (int i = 0; i < plan->phases[phase].micro_count; i++)
            LS_TRY(try_program(fault, runner, &plan->phases[phase].micro[i], err));
    return try_program(fault, runner, &plan->inference, err);
}
