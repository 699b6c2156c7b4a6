/* config.c: configs and their layers. One that is read must also survive being written out. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuzz.h"
#include "model/metadata.h"
#include "model/network.h"

static void check_round_trip(const ls_settings *settings, ls_pool *pool) {
    ls_error err = {0};
    ls_settings again;
    const char *first = "", *second = "";
    if (!ls_settings_write(&first, settings, pool, &err) &&
        !ls_settings_parse(&again, first, (int64_t)strlen(first), "written", pool, &err) &&
        !ls_settings_write(&second, &again, pool, &err) && !strcmp(first, second))
        return;
    fprintf(stderr, "%s\n%s\n%s\n", err.message, first, second);
    abort();
}

static int build(const uint8_t *data, size_t size, ls_pool *pool, ls_error *err) {
    ls_settings settings;
    ls_network network = {0};
    int64_t outputs;
    LS_TRY(
        ls_settings_parse(&settings, (const char *)data, (int64_t)size, "input.yaml", pool, err));
    LS_TRY(ls_network_declared_outputs(&outputs, &settings.model, pool, err));
    ls_sample_form form = {.shape = {1, 12, 12, 3}, .axes = 2, .stored = LS_U8};
    if (settings.data.shape.count) form = ls_form_of(&settings);
    LS_TRY(ls_network_build(&network, &settings.model, &form, outputs ? outputs : 10, pool, err));
    check_round_trip(&settings, pool);
    return 0;
}

/* The first lines are also tried as KEY=VALUE on a command line. */
static int override(const uint8_t *data, size_t size, ls_pool *pool, ls_error *err) {
    enum { MOST_LINES = 4 };
    const char *lines[MOST_LINES];
    char *rest;
    int count = 0;
    ls_settings settings;
    LS_TRY(LS_NEW(rest, (int64_t)size + 1, pool, err));
    memcpy(rest, data, size);
    while (rest && count < MOST_LINES)
        lines[count++] = strsep(&rest, "\n");
    return ls_settings_read(&settings, NULL, NULL, (lockstep_strings){lines, count}, pool, err);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    ls_pool pool = {0};
    ls_error err = {0};
    fuzz_check(build(data, size, &pool, &err), &err);
    if (size) fuzz_check(override(data, size, &pool, &err), &err);
    ls_pool_free(&pool);
    return 0;
}
