#include "kernels/engine.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

ls_engine ls_engine_of(ls_kernel_kind pass, const char *method) {
    ls_engine engine;
    snprintf(engine.name, sizeof engine.name, "%s/%s", ls_kernel_table[pass].name, method);
    return engine;
}

static bool is_in_a_library(const char *method) {
    size_t digits = strspn(method, "0123456789");
    return !strcasecmp(method, "onednn") ||
           (digits && !method[digits] && (*method != '0' || digits == 1));
}

static bool is_method(const char *method) {
    static const char *const own_loops[] = {"depthwise", "winograd", "tiled", "direct"};
    for (int i = 0; i < LS_COUNT(own_loops); i++)
        if (!strcasecmp(method, own_loops[i])) return true;
    return is_in_a_library(method);
}

bool ls_is_library_engine(const char *name) {
    const char *slash = strchr(name, '/');
    return slash && is_in_a_library(slash + 1);
}

bool ls_can_be_banned(const char *name) {
    const char *slash = strchr(name, '/');
    for (ls_kernel_kind pass = LS_CONV; slash && pass <= LS_CONV_GRAD_WEIGHTS; pass++)
        if (!strcasecmp(name, ls_engine_of(pass, slash + 1).name)) return is_method(slash + 1);
    return false;
}

bool ls_is_banned(ls_engine engine, lockstep_strings bans) {
    for (int i = 0; i < bans.count; i++)
        if (!strcasecmp(engine.name, bans.items[i])) return true;
    return false;
}
