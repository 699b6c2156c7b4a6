/* vocabulary.h: the words that the tokens of a packed file stand for. */
#ifndef LS_DATA_TEXT_VOCABULARY_H
#define LS_DATA_TEXT_VOCABULARY_H

#include "base/pool.h"

#define LS_VOCABULARY_NAME "/vocabulary"

/* Token i stands for word i. */
int ls_read_vocabulary(lockstep_strings *words, const char *path, ls_pool *pool, ls_error *err);

#endif
