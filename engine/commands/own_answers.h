/* own_answers.h: knows a file that predict wrote, which it may write again unasked. */
#ifndef LS_COMMANDS_OWN_ANSWERS_H
#define LS_COMMANDS_OWN_ANSWERS_H

#include "comm/comm.h"

/* `outputs` is the present model's, or 0 if that is not known yet. `comm` is only told of progress.
 */
bool ls_holds_own_answers(const char *path, int64_t outputs, ls_comm *comm);

#endif
