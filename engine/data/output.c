#include "data/output.h"

#include <fnmatch.h>
#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "data/files.h"

/* A pattern may stand for a million photos, so it is expanded only if `out` can be among them. */
static int spare_matches(const char *out, const char *pattern, ls_error *err) {
    if (fnmatch(basename(pattern), basename(out), 0) && !ls_is_linked(out)) return 0;
    glob_t found = {0};
    int status = 0;
    if (!glob(pattern, GLOB_NOSORT, NULL, &found))
        for (size_t i = 0; !status && i < found.gl_pathc; i++)
            status = ls_spare_input(out, found.gl_pathv[i], err);
    globfree(&found);
    return status;
}

int ls_spare_inputs(const char *out, lockstep_strings inputs, ls_error *err) {
    if (!ls_holds_data(out)) return 0;
    ls_pool pool = {0};
    int status = 0;
    for (int i = 0; !status && i < inputs.count; i++) {
        ls_location location;
        status = ls_split_location(&location, inputs.items[i], &pool, err);
        if (!status) status = ls_spare_input(out, location.path, err);
        if (!status) status = spare_matches(out, location.path, err);
    }
    ls_pool_free(&pool);
    return status;
}

bool ls_output_is_taken(const lockstep_job *job, const char *out) {
    return !job->overwrites && ls_holds_data(out) && !ls_is_stream(out);
}

int ls_refuse_output(const char *out, const char *what, ls_error *err) {
    return LS_REFUSE(err,
                     "%s exists, and is not %s; give --out another name, or add --overwrite to "
                     "replace it",
                     out, what);
}
