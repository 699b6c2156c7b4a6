/* epilogue.cuh: the residual and the activation that a kernel ends with.
 *
 * A norm's kernels move most of a step's bytes, and their speed follows from how many threads fit
 * on a processor. So each ending has an instance of its own, which spends no registers on the rest.
 */
#ifndef LS_KERNELS_CUDA_EPILOGUE_CUH
#define LS_KERNELS_CUDA_EPILOGUE_CUH

#include "kernels/cuda/tile.cuh"

/* Three blocks to a processor leave a thread 80 registers. */
#define LS_LEAN_KERNEL static __global__ __launch_bounds__(LS_BLOCK_THREADS, 3) void

/* What tells of a residual is RESIDUAL in the forward pass, and MASK in the backward one. */
template <ls_activation Activation, bool Adds> struct Fixed {
    static constexpr bool may_add = Adds;
    LS_DEVICE bool adds(const ls_work &, ls_role) {
        return Adds;
    }
    LS_DEVICE ls_activation activation(const ls_work &) {
        return Activation;
    }
};

struct AsDescribed {
    static constexpr bool may_add = true;
    LS_DEVICE bool adds(const ls_work &work, ls_role sign) {
        return work.arguments[sign];
    }
    LS_DEVICE ls_activation activation(const ls_work &work) {
        return work.desc.activation;
    }
};

/* GELU or SiLU, which never follow a norm's residual. */
struct Smooth : AsDescribed {
    static constexpr bool may_add = false;
    LS_DEVICE bool adds(const ls_work &, ls_role) {
        return false;
    }
};

/* Pixels in flight for a thread that reads two tensors. */
template <class Format> constexpr int half_rounds = (Format::rounds + 1) / 2;

/* Writes Y = activation(input), and MASK if it is given. */
template <class Format, class Epilogue>
LS_DEVICE void store_activated(const ls_work &work, const Place &place, uint32_t pixel,
                               Vec8 input) {
    Spot spot = place.at(pixel);
    uint8_t *mask = argument<uint8_t>(work, LS_MASK);
    if (Epilogue::may_add && mask) {
        uint32_t bits = 0;
        FOR_VEC8(k)
            bits |= uint32_t{ls_passes(Epilogue::activation(work), input[k])} << k;
        mask[place.mask_at(pixel)] = uint8_t(bits & ((1U << least<int>(spot.width, LS_VEC8)) - 1));
    }
    FOR_VEC8(k)
        input[k] = activate<Format>(Epilogue::activation(work), input[k]);
    Format::store(work, LS_Y, spot, input);
}

struct Unchanged {
    __device__ float operator()(int, float x) const {
        return x;
    }
};

/* Y = activation(transform(k, X) + shortcut(k, RESIDUAL)), for channel k of the vec8. */
template <class Format, class Epilogue, class Transform, class Shortcut = Unchanged>
LS_DEVICE void stream_activated(const ls_work &work, const Place &place, Transform transform,
                                Shortcut shortcut = {}) {
    struct Inputs {
        typename Format::Raw x, residual;
    };
    bool adds = Epilogue::adds(work, LS_RESIDUAL);
    stream<Epilogue::may_add ? half_rounds<Format> : Format::rounds>(
        place,
        [&](uint32_t pixel) {
            Inputs inputs = {Format::fetch(work, LS_X, place.at(pixel)), {}};
            if (adds) inputs.residual = Format::fetch(work, LS_RESIDUAL, place.at(pixel));
            return inputs;
        },
        [&](uint32_t pixel, const Inputs &inputs) {
            Vec8 x = Format::widen(inputs.x), residual = Format::widen(inputs.residual);
            FOR_VEC8(k)
                x[k] = adds ? transform(k, x[k]) + shortcut(k, residual[k]) : transform(k, x[k]);
            store_activated<Format, Epilogue>(work, place, pixel, x);
        });
}

/* These choose an instance of a kernel, which instance(format, ending) names. */
#define LS_INSTANCES(...)                        \
    [](auto format, auto ending) -> ls_entry * { \
        using Format = decltype(format);         \
        using Epilogue = decltype(ending);       \
        return __VA_ARGS__;                      \
    }

template <class Epilogue, bool IsSmooth = false, class Instance>
static ls_entry *ending_in(const ls_work *work, Instance instance) {
    return by_format(work, instance(Ragged(), AsDescribed()),
                     instance(Dense<F32, IsSmooth>(), Epilogue()),
                     instance(Dense<Bf16, IsSmooth>(), Epilogue()),
                     instance(Dense<F16, IsSmooth>(), Epilogue()));
}

template <bool Adds, class Instance>
static ls_entry *by_clamp(const ls_work *work, Instance instance) {
    switch (work->desc.activation) {
    case LS_RELU: return ending_in<Fixed<LS_RELU, Adds>>(work, instance);
    case LS_RELU6: return ending_in<Fixed<LS_RELU6, Adds>>(work, instance);
    default: return ending_in<Fixed<LS_IDENTITY, Adds>>(work, instance);
    }
}

template <class Instance> static ls_entry *by_activation(const ls_work *work, Instance instance) {
    return ls_is_smooth(work->desc.activation) ? ending_in<Smooth, true>(work, instance)
                                               : by_clamp<false>(work, instance);
}

#endif
