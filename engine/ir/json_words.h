/* json_words.h: the words of a graph's JSON form, in the order of their enums. */
#ifndef LS_IR_JSON_WORDS_H
#define LS_IR_JSON_WORDS_H

#include <stddef.h>

static const char *const ls_type_words[] = {"real", "integer", NULL};
static const char *const ls_kind_words[] = {"weight", "running_mean", "running_variance", "buffer",
                                            NULL};
static const char *const ls_distribution_words[] = {"filled", "uniform", "normal", NULL};

#endif
