/* mix.h: Mixup and CutMix. The samples of a batch mix in pairs, which no micro-batch parts. */
#ifndef LS_KERNELS_MIX_H
#define LS_KERNELS_MIX_H

#include "kernels/step_state.h"

/* An odd one at the end is its own. */
LS_INLINE int64_t ls_partner_of(int64_t sample, int64_t samples) {
    return (sample ^ 1) < samples ? sample ^ 1 : sample;
}

LS_INLINE bool ls_is_pasted(const ls_mixing *mixing, int64_t row, int64_t column) {
    return row >= mixing->top && row < mixing->bottom && column >= mixing->left &&
           column < mixing->right;
}

LS_INLINE float ls_mixed(const ls_mixing *mixing, bool pasted, float own, float partners) {
    return pasted ? partners : own + mixing->blend * (partners - own);
}

/* A target that is ignored, and so NaN, spreads only where there is mixing. */
LS_INLINE double ls_mixed_target(const ls_mixing *mixing, double own, double partners) {
    return mixing->share > 0 ? own + mixing->share * (partners - own) : own;
}

#endif
