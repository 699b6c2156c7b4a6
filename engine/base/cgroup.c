#include "base/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/arithmetic.h"

int64_t ls_system_number(const char *folder, const char *name, const char *label,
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

static bool lists(char *controllers, const char *controller) {
    for (const char *name; (name = strsep(&controllers, ","));)
        if (!strcmp(name, controller)) return true;
    return false;
}

void ls_visit_cgroups(const char *root, const char *controller, ls_cgroup_visitor *visit,
                      void *context) {
    char path[PATH_MAX], line[PATH_MAX / 2];
    (void)snprintf(path, sizeof path, "%s/proc/self/cgroup", root);
    FILE *file = fopen(path, "re");
    if (!file) return;
    while (fgets(line, sizeof line, file)) { /* NUMBER:CONTROLLERS:GROUP */
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        int version = group && *controllers ? 1 : 2;
        if (!group || (version == 1 && !lists(controllers, controller))) continue;
        /* Up to the top, which is where a container sees its own group. */
        for (char *end = group + strcspn(group, "\n"); end; end = strrchr(group, '/')) {
            *end = 0;
            (void)snprintf(path, sizeof path, "%s/sys/fs/cgroup/%s%s", root,
                           version == 1 ? controller : "", group);
            visit(context, path, version);
        }
    }
    (void)fclose(file);
}

static void lower_to_quota(void *context, const char *folder, int version) {
    int64_t *cores = context;
    int64_t quota = ls_system_number(folder, version == 1 ? "cpu.cfs_quota_us" : "cpu.max", "", -1);
    if (quota <= 0) return;
    char before_period[32]; /* version 2 has both on one line */
    (void)snprintf(before_period, sizeof before_period, "%lld ", (long long)quota);
    int64_t period = version == 1 ? ls_system_number(folder, "cpu.cfs_period_us", "", 0)
                                  : ls_system_number(folder, "cpu.max", before_period, 0);
    if (period > 0) *cores = ls_min(*cores, ls_ceil_div(quota, period));
}

int64_t ls_cores_in_quota(const char *root) {
    int64_t cores = INT64_MAX;
    ls_visit_cgroups(root, "cpu", lower_to_quota, &cores);
    return cores;
}
