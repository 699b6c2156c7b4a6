/* verify.h: checks what every pass may take for granted. */
#ifndef LS_IR_VERIFY_H
#define LS_IR_VERIFY_H

#include "ir/graph.h"

/* Each value is written before it is read, and is what its op's rule says. A view is as large as
 * its base. `after` names the pass, for the message. */
int ls_verify(const ls_graph *graph, const char *after, ls_error *err);

/* Debug and sanitized builds do that after every pass. */
#if !defined(NDEBUG) || defined(__SANITIZE_ADDRESS__)
enum { LS_VERIFIES_PASSES = true };
#else
enum { LS_VERIFIES_PASSES = false };
#endif

#endif
