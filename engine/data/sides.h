/* sides.h: the word in a name that says which side of a split it is on, as in seg_train, X_test,
 * valImages or test1. */
#ifndef LS_DATA_SIDES_H
#define LS_DATA_SIDES_H

#include <stdbool.h>
#include <stddef.h>

enum { LS_TRAINING_SIDE = 1, LS_VALIDATION_SIDE = 2, LS_TEST_SIDE = 4, LS_ANY_SIDE = 7 };

typedef struct {
    const char *name;
    int side;             /* 0 if there is no such word */
    size_t start, length; /* of the word */
} ls_sided_name;

/* The last word for one of these sides. */
ls_sided_name ls_side_of(const char *name, int sides);
bool ls_on_different_sides(const char *a, const char *b);

#endif
