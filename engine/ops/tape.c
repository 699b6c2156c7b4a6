#include "ops/tape.h"

#include "ops/ops.h"

void ls_contribute(ls_tape *tape, ls_site at, int k, int part) {
    if (!ls_wants(at, k)) return;
    tape->contributions++;
    int input = at.node->inputs[k], *gradient = &tape->gradients[input];
    *gradient = *gradient ? LS_EMIT(at.graph, add, NULL, part, *gradient) : part;
    if (!--tape->awaited[input] && ls_in(at, k)->region == LS_IN_WEIGHTS)
        tape->finish(tape->context, at.graph, input, *gradient);
}

void ls_contribute_through(ls_tape *tape, ls_site at, int count, int earlier, int part) {
    for (int k = 0; k < count; k++) {
        tape->contributions += ls_wants(at, k);
        tape->awaited[at.node->inputs[k]] -= ls_wants(at, k);
    }
    int *gradient = &tape->gradients[earlier];
    *gradient = *gradient ? LS_EMIT(at.graph, add, NULL, part, *gradient) : part;
}

int ls_take_so_far(ls_tape *tape, ls_site at, int k) {
    int *gradient = &tape->gradients[at.node->inputs[k]], so_far = *gradient;
    *gradient = 0;
    return so_far;
}
