/* The vector type and tile sizes for NEON: 32 registers of 4 floats on aarch64, 16 on armv7. */
#ifndef KERNELS_NEON_VECTOR_H
#define KERNELS_NEON_VECTOR_H

#include <arm_neon.h>
#include <stdint.h>
#include <string.h>

#define SIMD_NAME(name) neon_##name
#define LANES 4
#ifdef __aarch64__
#define TILE_ROWS 6
#define TILE_VECTORS 4
#else
#define TILE_ROWS 4
#define TILE_VECTORS 2
#endif

typedef float32x4_t vec;

INLINE vec vec_splat(float value)
{
    return vdupq_n_f32(value);
}

INLINE vec vec_load(const float *from)
{
    return vld1q_f32(from);
}

INLINE void vec_store(float *to, vec value)
{
    vst1q_f32(to, value);
}

INLINE vec vec_load_part(const float *from, size_t count)
{
    vec value = vld1q_lane_f32(from, vdupq_n_f32(0), 0);
    if (count > 1)
        value = vld1q_lane_f32(from + 1, value, 1);
    return count > 2 ? vld1q_lane_f32(from + 2, value, 2) : value;
}

INLINE void vec_store_part(float *to, vec value, size_t count)
{
    vst1q_lane_f32(to, value, 0);
    if (count > 1)
        vst1q_lane_f32(to + 1, value, 1);
    if (count > 2)
        vst1q_lane_f32(to + 2, value, 2);
}

INLINE vec vec_load_bytes(const uint8_t *from)
{
    uint32_t four;
    memcpy(&four, from, sizeof four);
    return vcvtq_f32_u32(vmovl_u16(vget_low_u16(vmovl_u8(vreinterpret_u8_u32(vdup_n_u32(four))))));
}

INLINE void vec_store_bytes(uint8_t *to, vec value)
{
    uint16x4_t words = vmovn_u32(vcvtq_u32_f32(value));
    uint32_t four = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(words, words))), 0);
    memcpy(to, &four, sizeof four);
}

INLINE vec vec_fma(vec a, vec b, vec sum)
{
    return vfmaq_f32(sum, a, b);
}

INLINE vec vec_max(vec a, vec b)
{
    return vmaxq_f32(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return vminq_f32(a, b);
}

INLINE vec vec_if_greater(vec a, vec b, vec yes, vec no)
{
    return vbslq_f32(vcgtq_f32(a, b), yes, no);
}

INLINE vec vec_where_greater(vec a, vec b, vec value)
{
    return vreinterpretq_f32_u32(vandq_u32(vcgtq_f32(a, b), vreinterpretq_u32_f32(value)));
}

INLINE vec vec_where_equal(vec a, vec b, vec value)
{
    return vreinterpretq_f32_u32(vandq_u32(vceqq_f32(a, b), vreinterpretq_u32_f32(value)));
}

INLINE vec vec_bits_to_exponent(vec a)
{
    return vreinterpretq_f32_u32(vshlq_n_u32(vreinterpretq_u32_f32(a), 23));
}

INLINE vec vec_interleave_low(vec a, vec b)
{
    return vzipq_f32(a, b).val[0];
}

INLINE vec vec_interleave_high(vec a, vec b)
{
    return vzipq_f32(a, b).val[1];
}

#ifdef __aarch64__
INLINE vec vec_divide(vec a, vec b)
{
    return vdivq_f32(a, b);
}

INLINE vec vec_sqrt(vec a)
{
    return vsqrtq_f32(a);
}
#else
/* armv7 has only estimates, which two of Newton's steps make good to the last bit or two. */
INLINE vec vec_divide(vec a, vec b)
{
    vec inverse = vrecpeq_f32(b);
    inverse = vmulq_f32(inverse, vrecpsq_f32(b, inverse));
    return vmulq_f32(a, vmulq_f32(inverse, vrecpsq_f32(b, inverse)));
}

INLINE vec vec_sqrt(vec a)
{
    vec positive = vmaxq_f32(a, vdupq_n_f32(0x1p-126F)), inverse = vrsqrteq_f32(positive);
    for (int step = 0; step < 2; step++)
        inverse = vmulq_f32(inverse, vrsqrtsq_f32(vmulq_f32(positive, inverse), inverse));
    return vmulq_f32(a, inverse);
}
#endif

#endif
