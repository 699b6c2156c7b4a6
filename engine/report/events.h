/* events.h: a run's TensorBoard file. A zeroed one is closed. Only opening it allocates. */
#ifndef LS_REPORT_EVENTS_H
#define LS_REPORT_EVENTS_H

#include "base/file.h"

enum { LS_MOST_SCALARS = 16 };

typedef struct {
    ls_path path;
    int fd;
    bool open;
    int64_t bytes;
} ls_events;

typedef struct {
    const char *tag;
    double value; /* left out if it is NaN */
} ls_scalar;

/* Keeps the records in the first `keep` bytes of the folder's earlier file, if it has one. */
int ls_events_open(ls_events *events, const char *folder, int64_t keep, ls_error *err);
/* The list ends at a NULL tag. */
int ls_events_add(ls_events *events, int64_t step, const ls_scalar scalars[LS_MOST_SCALARS],
                  ls_error *err);
int ls_events_sync(ls_events *events, ls_error *err);
void ls_events_close(ls_events *events);

#endif
