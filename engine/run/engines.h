/* engines.h: puts the libraries' engines in a plan on trial. */
#ifndef LS_RUN_ENGINES_H
#define LS_RUN_ENGINES_H

#include "run/runner.h"

typedef struct {
    ls_engine engine; /* with no name if all passed */
    char cause[384];
} ls_engine_fault;

/* Runs each twice on random values, and stops at the first that fails or gives other bits. Leaves
 * the weights zero. Not collective. */
int ls_try_engines(ls_engine_fault *fault, ls_runner *runner, ls_error *err);

#endif
