/* tokens.h: what sources.c does differently for a model that takes tokens. All are collective. */
#ifndef LS_RUN_TOKENS_H
#define LS_RUN_TOKENS_H

#include "run/session.h"

/* Training text is cut into the words of the model that the run starts from, if that has any, or
 * else into as many as the embedding has room for. */
int ls_tokens_ask_for_training(ls_dataset_request *request, ls_session *session, ls_error *err);
/* Other text is cut into the network's words, and is read at its own length if the layers allow. */
int ls_tokens_ask_for_inference(ls_dataset_request *request, ls_session *session, ls_error *err);

/* Once the network is built: settles its words, and checks the recipe and the training data. */
int ls_tokens_settle_training(ls_session *session, ls_error *err);
int ls_tokens_check_inference(const ls_session *session, ls_error *err);

#endif
