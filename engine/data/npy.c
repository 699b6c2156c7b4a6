#include "data/npy.h"

#include <inttypes.h>
#include <string.h>

int ls_npy_check_output(const lockstep_job *job, const char *path, ls_error *err) {
    return ls_output_is_taken(job, path) ? ls_refuse_output(path, "known to be answers", err) : 0;
}

int ls_npy_begin(ls_draft *draft, const char *path, const int64_t *dims, int axes, ls_error *err) {
    enum { PREFIX = 10, LENGTH = LS_NPY_HEADER_BYTES - PREFIX };
    char header[LS_NPY_HEADER_BYTES] = {'\x93', 'N', 'U', 'M', 'P', 'Y', 1, 0, (char)LENGTH, 0};
    char *text = header + PREFIX;
    ls_append(text, LENGTH, "{'descr': '<f4', 'fortran_order': False, 'shape': (");
    for (int axis = 0; axis < axes; axis++)
        ls_append(text, LENGTH, "%" PRId64 ", ", dims[axis]);
    ls_append(text, LENGTH, ")}");
    memset(text + strlen(text), ' ', LENGTH - strlen(text));
    text[LENGTH - 1] = '\n';
    LS_TRY(ls_draft_open_output(draft, path, err));
    return ls_draft_write(draft, header, sizeof header, err);
}
