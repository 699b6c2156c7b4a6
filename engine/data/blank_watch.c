#include "data/blank_watch.h"

#include <inttypes.h>
#include <string.h>

#include "data/digest.h"

ls_blank_watch ls_watch_for_blanks(const ls_row_form *form, int64_t rows, bool labels,
                                   const ls_data_settings *settings) {
    bool may_be_zero = labels ? settings->ignore_label && !strcmp(settings->ignore_label, "0")
                              : ls_row_elements(form) < LS_FEWEST_BLANK_VALUES;
    return (ls_blank_watch){rows, ls_row_bytes(form), labels,
                            .excused = may_be_zero || !ls_is_number(form->element) ||
                                       settings->unwritten == LS_UNWRITTEN_FILL};
}

/* Labels are suspect only if 0 comes nowhere but at the end, and the others are not sorted. */
static bool is_unwritten(const ls_blank_watch *self) {
    bool at_end = self->seen == self->rows;
    if (self->labels)
        return at_end && self->blanks >= LS_SHORTEST_WITHIN &&
               self->changes >= ls_max(self->written / 3, LS_SHORTEST_WITHIN);
    return self->blanks >= (at_end ? LS_SHORTEST_AT_END : LS_SHORTEST_WITHIN) &&
           self->written >= ls_min(LS_WRITTEN_BEFORE, self->seen - self->blanks);
}

int ls_watch_row(ls_blank_watch *watch, const void *row, ls_error *err) {
    if (watch->excused) return 0;
    const char *bytes = row;
    bool blank = !*bytes && !memcmp(bytes, bytes + 1, (size_t)watch->row_bytes - 1);
    watch->excused = blank ? !watch->seen : watch->labels && watch->blanks;
    if (!blank && watch->blanks) watch->written = watch->blanks = 0;
    ++*(blank ? &watch->blanks : &watch->written);
    watch->seen++;
    if (watch->labels && !blank) {
        uint64_t digest = ls_digest(0, row, watch->row_bytes);
        watch->changes += digest != watch->last;
        watch->last = digest;
    }
    if (watch->excused || !is_unwritten(watch)) return 0;
    return LS_REFUSE(err,
                     "row %" PRId64 " and %s, as if they were never written; " LS_UNWRITTEN_REMEDY,
                     watch->seen - watch->blanks,
                     watch->labels ? "all after it have the label 0, which no earlier row has"
                                   : "those next after it are blank");
}
