/* The vector type and tile sizes for AVX-512F: 32 registers of 16 floats. With KERNELS_SIMDE the
 * instructions are emulated, for tests on a CPU that lacks them. */
#ifndef KERNELS_AVX512_VECTOR_H
#define KERNELS_AVX512_VECTOR_H

#ifdef KERNELS_SIMDE
#include "tests/kernels/emulated_avx512.h"
#define SIMD_NAME(name) emulated_avx512_##name
#else
#include <immintrin.h>
#define SIMD_NAME(name) avx512_##name
#endif
#include <stdint.h>

#define LANES 16
#define TILE_ROWS 12
#define TILE_VECTORS 2

typedef float vec __attribute__((vector_size(64)));

INLINE vec vec_splat(float value)
{
    return _mm512_set1_ps(value);
}

INLINE vec vec_load(const float *from)
{
    return _mm512_loadu_ps(from);
}

INLINE void vec_store(float *to, vec value)
{
    _mm512_storeu_ps(to, value);
}

INLINE vec vec_load_part(const float *from, size_t count)
{
    return _mm512_maskz_loadu_ps((uint16_t)((1U << count) - 1), from);
}

INLINE void vec_store_part(float *to, vec value, size_t count)
{
    _mm512_mask_storeu_ps(to, (uint16_t)((1U << count) - 1), value);
}

INLINE vec vec_load_bytes(const uint8_t *from)
{
    return _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(_mm_loadu_si128((const __m128i *)from)));
}

INLINE void vec_store_bytes(uint8_t *to, vec value)
{
    _mm_storeu_si128((__m128i *)to, _mm512_cvtsepi32_epi8(_mm512_cvttps_epi32(value)));
}

INLINE vec vec_fma(vec a, vec b, vec sum)
{
    return _mm512_fmadd_ps(a, b, sum);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm512_max_ps(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return _mm512_min_ps(a, b);
}

INLINE vec vec_divide(vec a, vec b)
{
    return _mm512_div_ps(a, b);
}

INLINE vec vec_sqrt(vec a)
{
    return _mm512_sqrt_ps(a);
}

INLINE vec vec_if_greater(vec a, vec b, vec yes, vec no)
{
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), no, yes);
}

INLINE vec vec_where_greater(vec a, vec b, vec value)
{
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_GT_OQ), value);
}

INLINE vec vec_where_equal(vec a, vec b, vec value)
{
    return _mm512_maskz_mov_ps(_mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ), value);
}

INLINE vec vec_bits_to_exponent(vec a)
{
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(a), 23));
}

INLINE vec vec_interleave_low(vec a, vec b)
{
    __m512i lanes = _mm512_set_epi32(23, 7, 22, 6, 21, 5, 20, 4, 19, 3, 18, 2, 17, 1, 16, 0);
    return _mm512_permutex2var_ps(a, lanes, b);
}

INLINE vec vec_interleave_high(vec a, vec b)
{
    __m512i lanes = _mm512_set_epi32(31, 15, 30, 14, 29, 13, 28, 12, 27, 11, 26, 10, 25, 9, 24, 8);
    return _mm512_permutex2var_ps(a, lanes, b);
}

#endif
