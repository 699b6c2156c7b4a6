/* blank_watch.h: notices, as rows go by, a run of zeros that was never written over. */
#ifndef LS_DATA_BLANK_WATCH_H
#define LS_DATA_BLANK_WATCH_H

#include "config/settings.h"
#include "data/element.h"

#define LS_UNWRITTEN_REMEDY "write the file again, or set unwritten=fill to take what it holds"

enum {
    LS_FEWEST_BLANK_VALUES = 4, /* a shorter row of inputs may well be all zeros */
    LS_WRITTEN_BEFORE = 16,     /* sparse data has blank rows here and there, and is left alone */
    LS_SHORTEST_AT_END = 2,
    LS_SHORTEST_WITHIN = 8,
};

typedef struct {
    int64_t rows, row_bytes;
    bool labels;
    bool excused; /* no later row can change that */
    int64_t seen;
    int64_t written, blanks; /* the latest run of each */
    int64_t changes;         /* from one label to the next */
    uint64_t last;           /* a digest of the latest label */
} ls_blank_watch;

ls_blank_watch ls_watch_for_blanks(const ls_row_form *form, int64_t rows, bool labels,
                                   const ls_data_settings *settings);
/* The caller puts the place before an error. */
int ls_watch_row(ls_blank_watch *watch, const void *row, ls_error *err);

#endif
