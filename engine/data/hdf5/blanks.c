#include "data/hdf5/blanks.h"

#include <inttypes.h>

#include "data/blank_watch.h"

enum { PROBES = 32 };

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

static int is_unwritten(bool *unwritten, ls_array *array, int64_t start, int64_t rows,
                        ls_error *err) {
    int64_t before, after;
    LS_TRY(count_alike(&before, array, start - 1, -1, ls_min(LS_WRITTEN_BEFORE, start), err));
    LS_TRY(count_alike(&after, array, start, 1, ls_min(LS_SHORTEST_WITHIN, rows - start), err));
    *unwritten = before == ls_min(LS_WRITTEN_BEFORE, start) &&
                 after >= (start + after == rows ? LS_SHORTEST_AT_END : LS_SHORTEST_WITHIN);
    return 0;
}

int ls_check_for_blanks(ls_array *array, const char *path, const ls_array_facts *facts,
                        ls_error *err) {
    ls_row_form form = ls_array_row_form(facts);
    if (!ls_is_ragged(form.element) && ls_row_elements(&form) < LS_FEWEST_BLANK_VALUES) return 0;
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

static int watch_rows(ls_blank_watch *watch, ls_array *array, const char *path,
                      const ls_array_facts *facts, ls_pool *pool, ls_error *err) {
    int64_t block = ls_array_block_rows(facts);
    char *rows;
    LS_TRY(LS_NEW(rows, ls_array_buffer_bytes(facts, block), pool, err));
    for (int64_t row = 0; row < watch->rows && !watch->excused; row++) {
        if (row % block == 0)
            LS_TRY(ls_array_read(rows, array, row, ls_min(block, watch->rows - row), err));
        if (!ls_watch_row(watch, rows + row % block * watch->row_bytes, err)) continue;
        ls_error_place(err, "%s: %s", path, facts->name);
        return err->status;
    }
    return 0;
}

int ls_check_for_blank_labels(ls_array *array, const char *path, const ls_array_facts *facts,
                              const ls_data_settings *settings, ls_error *err) {
    ls_row_form form = ls_array_row_form(facts);
    ls_blank_watch watch = ls_watch_for_blanks(&form, ls_array_rows(facts), true, settings);
    bool blank = false;
    if (!watch.excused) LS_TRY(ls_array_row_is_blank(&blank, array, watch.rows - 1, err));
    ls_pool pool = {0};
    int status = blank ? watch_rows(&watch, array, path, facts, &pool, err) : 0;
    ls_pool_free(&pool);
    return status;
}
