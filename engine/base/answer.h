/* answer.h: builds a lockstep_answer. */
#ifndef LS_BASE_ANSWER_H
#define LS_BASE_ANSWER_H

#include <jansson.h>
#include <stdio.h>

#include "base/error.h"

typedef struct {
    FILE *text;
    json_t *json; /* an object */
    lockstep_answer *answer;
    size_t length;
} ls_reply;

/* Close it even if this fails. */
int ls_reply_open(ls_reply *reply, lockstep_answer *answer, ls_error *err);
/* Completes the answer if `status` is 0, and otherwise empties it. Yields the final status. */
int ls_reply_close(ls_reply *reply, int status, ls_error *err);

#endif
