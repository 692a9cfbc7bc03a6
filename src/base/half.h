/* IEEE 754 half-precision numbers. */
#ifndef BASE_HALF_H
#define BASE_HALF_H

#include "base/bytes.h"

static inline float half_to_float(uint16_t half)
{
    uint32_t bits = (uint32_t)(half & 0x7fff) << 13;
    float magnitude;
    if ((half & 0x7c00) == 0) {
        magnitude = (float)(half & 0x3ff) * 0x1p-24F;
    } else {
        bits = (half & 0x7c00) == 0x7c00 ? bits | 0x7f800000U : bits + (112U << 23);
        magnitude = load_f32(&bits);
    }
    return half & 0x8000 ? -magnitude : magnitude;
}

/* Rounds to the nearest, ties to even. Magnitudes of 65520 and more become infinite. */
static inline uint16_t half_from_float(float value)
{
    uint32_t bits = load_u32(&value), sign = (bits >> 16) & 0x8000;
    bits &= 0x7fffffff;
    if (bits >= 143U << 23)
        return (uint16_t)(sign | (bits > 0x7f800000U ? 0x7e00 : 0x7c00));
    if (bits < 113U << 23) {
        /* The last bit of a float near one half is worth as much as that of a subnormal half. */
        float shifted = load_f32(&bits) + 0.5F;
        return (uint16_t)(sign | (load_u32(&shifted) - (126U << 23)));
    }
    return (uint16_t)(sign | ((bits - (112U << 23) + 0xfff + ((bits >> 13) & 1)) >> 13));
}

#endif
