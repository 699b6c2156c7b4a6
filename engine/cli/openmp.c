/* openmp.c: OpenMP reads its settings before main, so changing them means starting again. */
#include <omp.h>
#include <sched.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

#include "cli/cli.h"

/* Its threads spin for milliseconds at each barrier, which starves other ranks and each other on a
 * busy host, and each has a stack of 8 MiB that counts against `ulimit -d`. The user's own settings
 * stand. */
static bool make_threads_modest(void) {
    bool sets_spin = !getenv("GOMP_SPINCOUNT") && !getenv("OMP_WAIT_POLICY") &&
                     !setenv("GOMP_SPINCOUNT", "1000", 1);
    bool sets_stack = !getenv("OMP_STACKSIZE") && !setenv("OMP_STACKSIZE", "1M", 1);
    return sets_spin || sets_stack;
}

static cpu_set_t given_cores; /* by taskset, mpirun or Slurm */

static void note_given_cores(void) {
    (void)sched_getaffinity(0, sizeof given_cores, &given_cores);
}

/* This runs before any library's constructor, and so before OpenMP's. */
__attribute__((used,
               section(".preinit_array"))) static void (*const note_first)(void) = note_given_cores;

/* Asked to bind, OpenMP has by now put this thread on its first place. Every thread and program
 * that it starts would inherit that, and ranks that share cores would all sit on the same one. So
 * the places only narrow down the given cores, and all threads move freely among those. */
static bool unbind_threads(void) {
    if (!omp_get_num_places() || !CPU_COUNT(&given_cores)) return false;
    cpu_set_t cores;
    CPU_ZERO(&cores);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int ids[CPU_SETSIZE], count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE) return false;
        omp_get_place_proc_ids(place, ids);
        for (int i = 0; i < count; i++)
            if (CPU_ISSET(ids[i], &given_cores)) CPU_SET(ids[i], &cores);
    }
    return !sched_setaffinity(0, sizeof cores, CPU_COUNT(&cores) ? &cores : &given_cores) &&
           !unsetenv("OMP_PROC_BIND") && !unsetenv("OMP_PLACES") && !unsetenv("GOMP_CPU_AFFINITY");
}

void cli_settle_openmp(char **argv) {
    bool unbinds = unbind_threads(), moderates = make_threads_modest();
    const char *program = (const char *)getauxval(AT_EXECFN); // NOLINT(performance-no-int-to-ptr)
    if (program && (unbinds || moderates)) execv(program, argv);
}
