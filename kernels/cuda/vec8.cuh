/* vec8.cuh: how a thread reads and writes eight neighbouring channels.
 *
 * A kernel is a template over a format. `fetch` only starts a load, and `widen` waits for it, so
 * a thread can have `rounds` pixels in flight while they take few registers.
 */
#ifndef LS_KERNELS_CUDA_VEC8_CUH
#define LS_KERNELS_CUDA_VEC8_CUH

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "kernels/activation.h"
#include "kernels/cuda/launch.h"

#define LS_KERNEL static __global__ __launch_bounds__(LS_BLOCK_THREADS, 2) void
#define LS_DEVICE static __device__ __forceinline__
#define UNROLLED_FOR(k, count) _Pragma("unroll") for (int k = 0; k < (count); k++)
#define FOR_VEC8(k) UNROLLED_FOR(k, LS_VEC8)

template <class T> LS_DEVICE T *argument(const ls_work &work, ls_role role) {
    return static_cast<T *>(work.arguments[role]);
}

template <class T> LS_DEVICE T least(T a, T b) {
    return a < b ? a : b;
}

template <class T> LS_DEVICE T greatest(T a, T b) {
    return a > b ? a : b;
}

/* One value of the activations' type, for kernels that are not worth a template. */
LS_DEVICE float load_one(const ls_work &work, ls_role role, uint32_t i) {
    switch (ls_activation_dtype(work.desc.precision)) {
    case LS_BF16: return __bfloat162float(argument<__nv_bfloat16>(work, role)[i]);
    case LS_F16: return __half2float(argument<__half>(work, role)[i]);
    default: return argument<float>(work, role)[i];
    }
}

template <class Index>
LS_DEVICE void store_one(const ls_work &work, ls_role role, Index i, float value) {
    switch (ls_activation_dtype(work.desc.precision)) {
    case LS_BF16: argument<__nv_bfloat16>(work, role)[i] = __float2bfloat16(value); break;
    case LS_F16: argument<__half>(work, role)[i] = __float2half(value); break;
    default: argument<float>(work, role)[i] = value;
    }
}

template <class T> struct alignas(sizeof(T) < 2 ? 8 : 16) Eight {
    T values[LS_VEC8];
    __device__ T &operator[](int k) {
        return values[k];
    }
    __device__ const T &operator[](int k) const {
        return values[k];
    }
};
using Vec8 = Eight<float>;

/* Where a vec8 lies in an NHWC tensor. Fewer than eight channels may be left in its pixel. */
struct Spot {
    uint32_t offset;
    int width;
};

struct F32 {
    using Raw = Vec8;
    LS_DEVICE Vec8 widen(const Raw &raw) {
        return raw;
    }
    LS_DEVICE Raw narrow(const Vec8 &vec8) {
        return vec8;
    }
};

/* Two 16-bit values share a register, and one instruction rounds both. */
template <class Pair> struct Halves {
    struct alignas(16) Raw {
        uint32_t pairs[LS_VEC8 / 2];
    };
    LS_DEVICE Vec8 widen(const Raw &raw) {
        Vec8 vec8;
        UNROLLED_FOR(k, LS_VEC8 / 2) {
            float2 both = Pair::widen(raw.pairs[k]);
            vec8[2 * k] = both.x;
            vec8[2 * k + 1] = both.y;
        }
        return vec8;
    }
    LS_DEVICE Raw narrow(const Vec8 &vec8) {
        Raw raw;
        UNROLLED_FOR(k, LS_VEC8 / 2) {
            auto both = Pair::narrow(vec8[2 * k], vec8[2 * k + 1]);
            raw.pairs[k] = both.x | uint32_t{both.y} << 16;
        }
        return raw;
    }
};

struct Bf16Pair {
    LS_DEVICE float2 widen(uint32_t bits) {
        return __bfloat1622float2(__nv_bfloat162_raw{uint16_t(bits), uint16_t(bits >> 16)});
    }
    LS_DEVICE __nv_bfloat162_raw narrow(float low, float high) {
        return __floats2bfloat162_rn(low, high);
    }
};

struct F16Pair {
    LS_DEVICE float2 widen(uint32_t bits) {
        return __half22float2(__half2_raw{uint16_t(bits), uint16_t(bits >> 16)});
    }
    LS_DEVICE __half2_raw narrow(float low, float high) {
        return __floats2half2_rn(low, high);
    }
};

using Bf16 = Halves<Bf16Pair>;
using F16 = Halves<F16Pair>;

/* For channels that are a multiple of eight: 16 bytes to an instruction. The code of the smooth
 * activations is long, so it is left out of the kernels that do not need it. */
template <class Type, bool Smooth = false> struct Dense : Type {
    using Raw = typename Type::Raw;
    static constexpr bool smooth = Smooth;
    static constexpr int rounds = Smooth ? 1 : 64 / sizeof(Raw);

    LS_DEVICE Raw fetch(const ls_work &work, ls_role role, Spot spot) {
        return argument<Raw>(work, role)[spot.offset / LS_VEC8];
    }
    LS_DEVICE void store(const ls_work &work, ls_role role, Spot spot, const Vec8 &vec8) {
        argument<Raw>(work, role)[spot.offset / LS_VEC8] = Type::narrow(vec8);
    }
    LS_DEVICE Eight<int> load_index(const ls_work &work, Spot spot) {
        uint64_t bytes = argument<uint64_t>(work, LS_INDEX)[spot.offset / LS_VEC8];
        Eight<int> taps;
        FOR_VEC8(k)
            taps[k] = uint8_t(bytes >> 8 * k);
        return taps;
    }
    LS_DEVICE void store_index(const ls_work &work, Spot spot, const Eight<int> &taps) {
        uint64_t bytes = 0;
        FOR_VEC8(k)
            bytes |= uint64_t(taps[k]) << 8 * k;
        argument<uint64_t>(work, LS_INDEX)[spot.offset / LS_VEC8] = bytes;
    }
};

/* For any other tensor, of any type: a value at a time. Missing channels read as zero. */
struct Ragged : F32 {
    static constexpr bool smooth = true;
    static constexpr int rounds = 1;

    LS_DEVICE Raw fetch(const ls_work &work, ls_role role, Spot spot) {
        Vec8 vec8;
        FOR_VEC8(k)
            vec8[k] = k < spot.width ? load_one(work, role, spot.offset + k) : 0;
        return vec8;
    }
    LS_DEVICE void store(const ls_work &work, ls_role role, Spot spot, const Vec8 &vec8) {
        FOR_VEC8(k) {
            if (k < spot.width) store_one(work, role, spot.offset + k, vec8[k]);
        }
    }
    LS_DEVICE Eight<int> load_index(const ls_work &work, Spot spot) {
        bool narrow = ls_index_dtype(&work.desc.window) == LS_U8;
        Eight<int> taps = {};
        FOR_VEC8(k) {
            if (k < spot.width)
                taps[k] = narrow ? argument<uint8_t>(work, LS_INDEX)[spot.offset + k]
                                 : argument<int32_t>(work, LS_INDEX)[spot.offset + k];
        }
        return taps;
    }
    LS_DEVICE void store_index(const ls_work &work, Spot spot, const Eight<int> &taps) {
        bool narrow = ls_index_dtype(&work.desc.window) == LS_U8;
        FOR_VEC8(k) {
            if (k < spot.width && narrow)
                argument<uint8_t>(work, LS_INDEX)[spot.offset + k] = uint8_t(taps[k]);
            if (k < spot.width && !narrow)
                argument<int32_t>(work, LS_INDEX)[spot.offset + k] = taps[k];
        }
    }
};

template <class Format> LS_DEVICE Vec8 load(const ls_work &work, ls_role role, Spot spot) {
    return Format::widen(Format::fetch(work, role, spot));
}

/* ls_activate, for the activations that are not smooth. */
LS_DEVICE float clamp(ls_activation activation, float x) {
    return ls_passes(activation, x) ? x : x > 0 ? 6 : 0;
}

template <class Format> LS_DEVICE float activate(ls_activation activation, float x) {
    return Format::smooth ? ls_activate(activation, x) : clamp(activation, x);
}

template <class Format>
LS_DEVICE float activation_grad(ls_activation activation, float x, float dy) {
    if (Format::smooth) return ls_activation_grad(activation, x, dy);
    return ls_passes(activation, x) ? dy : 0;
}

static inline ls_entry *by_format(const ls_work *work, ls_entry *ragged, ls_entry *f32,
                                  ls_entry *bf16, ls_entry *f16) {
    const ls_kernel_desc *desc = &work->desc;
    bool wide_index = ls_has_role(desc, LS_INDEX) && ls_index_dtype(&desc->window) != LS_U8;
    if (work->tiling.channels % LS_VEC8 || wide_index) return ragged;
    ls_dtype dtype = ls_activation_dtype(desc->precision);
    return dtype == LS_BF16 ? bf16 : dtype == LS_F16 ? f16 : f32;
}

/* The instance of a kernel template that suits the work. */
#define LS_INSTANCE(work, kernel, smooth)                                                    \
    by_format(work, kernel<Ragged>, kernel<Dense<F32, smooth>>, kernel<Dense<Bf16, smooth>>, \
              kernel<Dense<F16, smooth>>)
#define LS_BY_FORMAT(work, kernel) LS_INSTANCE(work, kernel, false)
#define LS_BY_FORMAT_AND_ACTIVATION(work, kernel)                            \
    (ls_is_smooth((work)->desc.activation) ? LS_INSTANCE(work, kernel, true) \
                                           : LS_INSTANCE(work, kernel, false))

#endif
