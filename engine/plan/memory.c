#include "plan/memory.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "base/arithmetic.h"

/* The number after `label` at the start of a line, or `otherwise`. */
static int64_t read_field(const char *folder, const char *name, const char *label,
                          int64_t otherwise) {
    char path[2 * PATH_MAX], line[256];
    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "re");
    if (!file) return otherwise;
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, label, strlen(label)) != 0) continue;
        char *start = line + strlen(label), *end;
        int64_t number = strtoll(start, &end, 10);
        if (end != start) otherwise = strstr(end, "kB") ? number * LS_KIB : number;
        break;
    }
    (void)fclose(file);
    return otherwise;
}

typedef struct {
    const char *mount, *limit, *held;
} cgroup_version;

/* Page cache is left out of what a group holds, as the kernel drops it before it kills. */
static const cgroup_version version_1 = {"/sys/fs/cgroup/memory", "memory.limit_in_bytes",
                                         "total_rss "};
static const cgroup_version version_2 = {"/sys/fs/cgroup", "memory.max", "anon "};

/* A limit may be set at any level, and a container sees its own group as the top one. */
static void climb_cgroups(ls_host_memory *memory, const char *root, const cgroup_version *version,
                          char *group) {
    for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
        *end = 0;
        char folder[PATH_MAX];
        (void)snprintf(folder, sizeof folder, "%s%s%s", root, version->mount, group);
        int64_t limit = read_field(folder, version->limit, "", INT64_MAX);
        if (limit >= LS_TOO_LARGE * 1024) continue;
        memory->group_limit = ls_min(memory->group_limit, limit);
        memory->group_room =
            ls_min(memory->group_room, limit - read_field(folder, "memory.stat", version->held, 0));
    }
}

static void read_cgroups(ls_host_memory *memory, const char *root) {
    char path[PATH_MAX], line[PATH_MAX / 2];
    (void)snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
    FILE *file = fopen(path, "re");
    if (!file) return;
    while (fgets(line, sizeof line, file)) { /* NUMBER:CONTROLLERS:GROUP */
        char *group = line;
        strsep(&group, ":");
        const char *controllers = strsep(&group, ":");
        if (group && (!*controllers || strstr(controllers, "memory")))
            climb_cgroups(memory, root, *controllers ? &version_1 : &version_2, group);
    }
    (void)fclose(file);
}

/* What could be resident under a limit on mappings, some of which never are. */
static int64_t room_under(int resource, const char *root, const char *label) {
    struct rlimit limit;
    if (getrlimit(resource, &limit) || limit.rlim_cur >= INT64_MAX) return INT64_MAX;
    int64_t mapped = read_field(root, "proc/self/status", label, 0);
    return (int64_t)limit.rlim_cur - ls_max(0, mapped - ls_resident_bytes());
}

ls_host_memory ls_read_host_memory(const char *root) {
    ls_host_memory memory = {
        .total = read_field(root, "proc/meminfo", "MemTotal:", LS_TOO_LARGE),
        .available = read_field(root, "proc/meminfo", "MemAvailable:", LS_TOO_LARGE),
        .group_limit = INT64_MAX,
        .group_room = INT64_MAX,
        .process_limit = ls_min(room_under(RLIMIT_DATA, root, "VmData:"),
                                room_under(RLIMIT_AS, root, "VmSize:")),
    };
    read_cgroups(&memory, root);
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

int64_t ls_resident_bytes(void) {
    return read_field("/proc/self", "status", "VmRSS:", 0);
}

int64_t ls_peak_resident_bytes(void) {
    return read_field("/proc/self", "status", "VmHWM:", 0);
}
