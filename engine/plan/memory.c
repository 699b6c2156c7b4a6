#include "plan/memory.h"

#include <sys/resource.h>

#include "base/arithmetic.h"
#include "base/cgroup.h"

/* What MPI, the libraries and their threads map and never touch. */
#define IDLE_ADDRESSES (320 * LS_MIB)

/* Page cache is left out of what a group holds, as the kernel drops it before it kills. */
static void lower_to_group(void *context, const char *folder, int version) {
    ls_host_memory *memory = context;
    int64_t limit = ls_system_number(folder, version == 1 ? "memory.limit_in_bytes" : "memory.max",
                                     "", INT64_MAX);
    if (limit >= LS_TOO_LARGE * 1024) return;
    int64_t held =
        ls_system_number(folder, "memory.stat", version == 1 ? "total_rss " : "anon ", 0);
    memory->group_limit = ls_min(memory->group_limit, limit);
    memory->group_room = ls_min(memory->group_room, limit - held);
}

/* What could be resident under a limit on mappings, `idle` bytes of which never are. */
static int64_t room_under(int resource, int64_t idle) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) || limit.rlim_cur >= INT64_MAX) return INT64_MAX;
    return (int64_t)limit.rlim_cur - idle;
}

static int64_t idle_bytes(const char *root, const char *label) {
    return ls_max(0, ls_system_number(root, "proc/self/status", label, 0) - ls_resident_bytes());
}

ls_host_memory ls_read_host_memory(const char *root) {
    ls_host_memory memory = {
        .total = ls_system_number(root, "proc/meminfo", "MemTotal:", LS_TOO_LARGE),
        .available = ls_system_number(root, "proc/meminfo", "MemAvailable:", LS_TOO_LARGE),
        .group_limit = INT64_MAX,
        .group_room = INT64_MAX,
        .process_limit = ls_min(room_under(RLIMIT_DATA, idle_bytes(root, "VmData:")),
                                room_under(RLIMIT_AS, idle_bytes(root, "VmSize:"))),
        .steady_limit = ls_min(room_under(RLIMIT_DATA, 0), room_under(RLIMIT_AS, IDLE_ADDRESSES)),
    };
    ls_visit_cgroups(root, "memory", lower_to_group, &memory);
    return memory;
}

static void lower(ls_cap *cap, int64_t bytes, const char *origin) {
    if (bytes < cap->bytes) *cap = (ls_cap){ls_max(bytes, 0), origin};
}

ls_cap ls_host_cap(const ls_host_memory *memory, int64_t asked, int local_ranks, int64_t held) {
    ls_cap cap = {asked ? asked : INT64_MAX, "memory.host"};
    lower(&cap, memory->process_limit, "ulimit");
    /* Even a cap that was asked for cannot exceed these two, for a rank alone on its host. */
    lower(&cap, memory->group_limit, "the cgroup's limit");
    if (asked) return cap;
    /* A twentieth is left for the page cache and the kernel. */
    lower(&cap, memory->available / 20 * 19 / local_ranks + held, "its share of available RAM");
    if (memory->group_room < INT64_MAX)
        lower(&cap, memory->group_room / 20 * 19 / local_ranks + held,
              "its share of the cgroup's limit");
    return cap;
}

int64_t ls_one_rank_cap(const ls_host_memory *memory, int64_t asked, int64_t held) {
    ls_host_memory alone = *memory;
    alone.process_limit = memory->steady_limit;
    return ls_host_cap(&alone, asked, 1, held).bytes;
}

int64_t ls_resident_bytes(void) {
    return ls_system_number("/proc/self", "status", "VmRSS:", 0);
}

int64_t ls_peak_resident_bytes(void) {
    return ls_system_number("/proc/self", "status", "VmHWM:", 0);
}
