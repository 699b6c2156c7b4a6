/* list_ops.c: prints each op that a model may use, and its attributes, on a line. */
#include <stdio.h>

#include "ops/ops.h"

int main(void) {
    const ls_op *op;
    for (int i = 0; (op = ls_op_at(i)); i++) {
        if (!op->portable) continue;
        printf("%s", op->name);
        for (const ls_attribute *each = op->attributes; each && each->name; each++)
            if (!each->hidden) printf(" %s", each->name);
        printf("\n");
    }
    return 0;
}
