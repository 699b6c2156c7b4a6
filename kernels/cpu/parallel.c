/* parallel.c: tasks on OpenMP's threads, which oneDNN uses too. */
#include "kernels/cpu/parallel.h"

#include <omp.h>
#include <string.h>

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* The momentum of a dead unit decays into subnormal numbers and stays there, where arithmetic is
 * up to a hundred times slower. So tasks flush them to zero. */
static void run_part(ls_task *task, const void *context, int part, int parts) {
#ifdef __x86_64__
    unsigned callers_mode = _mm_getcsr();
    _mm_setcsr(callers_mode | _MM_FLUSH_ZERO_ON);
    task(context, part, parts);
    _mm_setcsr(callers_mode);
    _mm_sfence(); /* after what it wrote past the caches */
#else
    task(context, part, parts);
#endif
}

void ls_parallel(int parts, ls_task *task, const void *context) {
    if (parts == 1) {
        run_part(task, context, 0, 1);
        return;
    }
    /* The whole team starts even for fewer parts, as OpenMP ends the threads that it leaves out. */
#pragma omp parallel for schedule(static)
    for (int part = 0; part < parts; part++)
        run_part(task, context, part, parts);
}

ls_span ls_take_from(ls_pile *pile, int64_t most, int parts) {
    int64_t even = ls_ceil_div(ls_max(pile->count - pile->taken, 0), parts);
    int64_t size = ls_min(most, ls_max(even, ls_ceil_div(most, 2)));
    int64_t first = ls_min(atomic_fetch_add(&pile->taken, size), pile->count);
    return (ls_span){first, ls_min(first + size, pile->count)};
}

int ls_set_team(int threads) {
    int before = omp_get_max_threads();
    omp_set_num_threads(threads);
    return before;
}

/* Where OpenMP binds its threads, it has bound this one to the first of its places. */
cpu_set_t ls_team_cores(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores)) memset(&cores, 0xff, sizeof cores);
    for (int place = 0; place < omp_get_num_places(); place++) {
        int numbers[CPU_SETSIZE], count = omp_get_place_num_procs(place);
        if (count > CPU_SETSIZE) continue;
        omp_get_place_proc_ids(place, numbers);
        for (int i = 0; i < count; i++)
            CPU_SET((size_t)numbers[i], &cores);
    }
    return cores;
}
