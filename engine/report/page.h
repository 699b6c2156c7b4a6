/* page.h: what others need to know of the page that lockstep_report writes. */
#ifndef LS_REPORT_PAGE_H
#define LS_REPORT_PAGE_H

#include <stdbool.h>

bool ls_is_report(const char *path);

#endif
