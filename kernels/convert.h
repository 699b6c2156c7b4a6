/* convert.h: one element of any type, to and from a float. */
#ifndef LS_KERNELS_CONVERT_H
#define LS_KERNELS_CONVERT_H

#include <math.h>
#include <string.h>

#include "kernels/kernel.h"

LS_INLINE uint32_t ls_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

LS_INLINE float ls_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* For the exponent of a normal float. */
LS_INLINE float ls_power_of_two(int exponent) {
    return ls_bits_float((uint32_t)(exponent + 127) << 23);
}

LS_INLINE uint16_t ls_to_bf16(float value) {
    uint32_t bits = ls_float_bits(value);
    if (value != value) return (uint16_t)(bits >> 16 | 0x40);
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

LS_INLINE float ls_from_f16(uint16_t half) {
    int exponent = half >> 10 & 31, fraction = half & 1023;
    float magnitude = exponent == 31 ? (fraction ? NAN : INFINITY)
                      : exponent     ? (float)(1024 + fraction) * ls_power_of_two(exponent - 25)
                                     : (float)fraction * ls_power_of_two(-24);
    return half >> 15 ? -magnitude : magnitude;
}

LS_INLINE uint16_t ls_to_f16(float value) {
    uint32_t sign = ls_float_bits(value) >> 16 & 0x8000;
    float magnitude = fabsf(value);
    if (!(magnitude < 65520)) return (uint16_t)(sign | (value != value ? 0x7e00 : 0x7c00));
    int exponent = (int)(ls_float_bits(magnitude) >> 23) - 127;
    if (exponent < -14) exponent = -14;
    /* The leading one of the rounded significand, or its carry, lands in the exponent. */
    uint32_t significand = (uint32_t)rintf(magnitude * ls_power_of_two(10 - exponent));
    return (uint16_t)(sign | (((uint32_t)(exponent + 14) << 10) + significand));
}

LS_INLINE float ls_load(const void *array, int64_t i, ls_dtype dtype) {
    switch (dtype) {
    case LS_BF16: return ls_bits_float((uint32_t)((const uint16_t *)array)[i] << 16);
    case LS_F16: return ls_from_f16(((const uint16_t *)array)[i]);
    case LS_U8: return ((const uint8_t *)array)[i];
    case LS_U16: return ((const uint16_t *)array)[i];
    case LS_I32: return (float)((const int32_t *)array)[i];
    case LS_F32: break;
    }
    return ((const float *)array)[i];
}

LS_INLINE void ls_store(void *array, int64_t i, ls_dtype dtype, float value) {
    switch (dtype) {
    case LS_BF16: ((uint16_t *)array)[i] = ls_to_bf16(value); break;
    case LS_F16: ((uint16_t *)array)[i] = ls_to_f16(value); break;
    case LS_U8: ((uint8_t *)array)[i] = (uint8_t)value; break;
    case LS_U16: ((uint16_t *)array)[i] = (uint16_t)value; break;
    case LS_I32: ((int32_t *)array)[i] = (int32_t)value; break;
    case LS_F32: ((float *)array)[i] = value; break;
    }
}

#endif
