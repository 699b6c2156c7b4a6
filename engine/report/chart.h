/* chart.h: curves over a run's steps, as SVG. */
#ifndef LS_REPORT_CHART_H
#define LS_REPORT_CHART_H

#include <stdio.h>

#include "report/history.h"

typedef struct {
    const char *title;
    struct {
        ls_curve_kind curve;
        const char *name, *style; /* the second is a class of page.css */
    } lines[3];                   /* ends at a NULL name */
    bool is_share;                /* shown in per cent; other axes start at zero */
} ls_chart;

/* Draws nothing if the run has none of its curves. */
void ls_chart_draw(FILE *out, const ls_chart *chart, const ls_history *history);

#endif
