#include "ops/ops.h"

#include <string.h>

static const ls_op *const *const families[] = {
    ls_elementwise_ops, ls_comparing_ops,   ls_moving_ops,  ls_reducing_ops, ls_gathering_ops,
    ls_product_ops,     ls_convolution_ops, ls_pooling_ops, ls_norm_ops,     ls_batchnorm_ops,
    ls_sequence_ops,    ls_training_ops,    ls_sharding_ops};

const ls_op *ls_op_at(int index) {
    for (int family = 0; family < LS_COUNT(families); family++)
        for (const ls_op *const *op = families[family]; *op; op++)
            if (!index--) return *op;
    return NULL;
}

int ls_find_op(const ls_op **op, const char *name, ls_error *err) {
    ls_nearest nearest = {.word = name};
    for (int family = 0; family < LS_COUNT(families); family++)
        for (const ls_op *const *each = families[family]; (*op = *each); each++)
            if ((*op)->portable && !strcmp((*op)->name, name)) return 0;
    for (int i = 0; (*op = ls_op_at(i)); i++)
        if ((*op)->portable) ls_nearest_offer(&nearest, (*op)->name);
    static const char *const habits[][2] = {
        {"permute", "transpose"}, {"view", "reshape"},       {"cat", "concat"},
        {"bmm", "matmul"},        {"interpolate", "resize"}, {"index_select", "gather"},
        {"max", "amax"},          {"unsqueeze", "reshape"},  {"squeeze", "reshape"}};
    for (int i = 0; i < LS_COUNT(habits); i++)
        if (!strcmp(name, habits[i][0])) nearest.best = habits[i][1];
    return LS_REFUSE(err,
                     "unknown op '%.64s'; did you mean '%s'? If a later Lockstep wrote it, upgrade",
                     name, nearest.best);
}
