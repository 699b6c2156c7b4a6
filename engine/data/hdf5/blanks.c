#include "data/hdf5/blanks.h"

#include <inttypes.h>

#include "data/hdf5/coverage.h"

enum {
    FEWEST_VALUES = 4, /* a shorter row may well be all zeros */
    PROBES = 32,
    NEIGHBOURS = 16, /* rows looked at on each side of a run's start */
    SHORTEST_AT_END = 2,
    SHORTEST_WITHIN = 8,
};

/* Between a written row and a blank one. */
static int find_start(int64_t *start, ls_array *array, int64_t written, int64_t blank_row,
                      ls_error *err) {
    while (blank_row - written > 1) {
        int64_t middle = written + (blank_row - written) / 2;
        bool blank;
        LS_TRY(ls_array_row_is_blank(&blank, array, middle, err));
        *(blank ? &blank_row : &written) = middle;
    }
    *start = blank_row;
    return 0;
}

/* How many rows from `first`, going by `step`, are blank, or how many are not. */
static int count_alike(int64_t *count, ls_array *array, int64_t first, int step, int64_t most,
                       ls_error *err) {
    for (*count = 0; *count < most; ++*count) {
        bool blank;
        LS_TRY(ls_array_row_is_blank(&blank, array, first + step * *count, err));
        if (blank != (step > 0)) break;
    }
    return 0;
}

/* Sparse data has blank rows here and there, and is left alone. */
static int is_unwritten(bool *unwritten, ls_array *array, int64_t start, int64_t rows,
                        ls_error *err) {
    int64_t before, after;
    LS_TRY(count_alike(&before, array, start - 1, -1, ls_min(NEIGHBOURS, start), err));
    LS_TRY(count_alike(&after, array, start, 1, ls_min(NEIGHBOURS, rows - start), err));
    *unwritten = before == ls_min(NEIGHBOURS, start) &&
                 after >= (start + after == rows ? SHORTEST_AT_END : SHORTEST_WITHIN);
    return 0;
}

int ls_check_for_blanks(ls_array *array, const char *path, const ls_array_facts *facts,
                        ls_error *err) {
    ls_row_form form = ls_array_row_form(facts);
    if (!ls_is_ragged(form.element) && ls_row_elements(&form) < FEWEST_VALUES) return 0;
    /* Whole chunks have been counted, and each probe would cost one. */
    int64_t rows = ls_array_rows(facts), probes = *facts->chunk || facts->samples_last ? 1 : PROBES;
    bool blank, unwritten;
    int64_t probe = 0, start;
    do {
        LS_TRY(ls_array_row_is_blank(&blank, array, (rows - 1) * probe / probes, err));
    } while (!blank && ++probe <= probes);
    if (!blank || !probe) return 0;
    LS_TRY(find_start(&start, array, (rows - 1) * (probe - 1) / probes, (rows - 1) * probe / probes,
                      err));
    LS_TRY(is_unwritten(&unwritten, array, start, rows, err));
    if (!unwritten) return 0;
    return LS_REFUSE(err,
                     "%s: row %" PRId64 " of %s and those next after it are blank, as if they "
                     "were never written; " LS_UNWRITTEN_REMEDY,
                     path, start, facts->name);
}
