/* The vector type and tile sizes for AVX2 with FMA: 16 registers of 8 floats. */
#ifndef KERNELS_AVX2_VECTOR_H
#define KERNELS_AVX2_VECTOR_H

#include <immintrin.h>
#include <stdint.h>

#define SIMD_NAME(name) avx2_##name
#define LANES 8
#define TILE_ROWS 6
#define TILE_VECTORS 2

typedef float vec __attribute__((vector_size(32)));

INLINE vec vec_splat(float value)
{
    return _mm256_set1_ps(value);
}

INLINE vec vec_load(const float *from)
{
    return _mm256_loadu_ps(from);
}

INLINE void vec_store(float *to, vec value)
{
    _mm256_storeu_ps(to, value);
}

INLINE vec vec_load_part(const float *from, size_t count)
{
    __m256i lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32((int)count), lanes));
}

/* In pieces, since a masked store is very slow on AMD's cores. */
INLINE void vec_store_part(float *to, vec value, size_t count)
{
    __m128 rest = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(value, 1);
        to += 4;
    }
    if (count & 2) {
        _mm_storeu_si64(to, _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
        to += 2;
    }
    if (count & 1)
        _mm_store_ss(to, rest);
}

INLINE vec vec_load_bytes(const uint8_t *from)
{
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadu_si64(from)));
}

INLINE void vec_store_bytes(uint8_t *to, vec value)
{
    __m256i whole = _mm256_cvttps_epi32(value);
    __m128i words =
        _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
    _mm_storeu_si64(to, _mm_packus_epi16(words, words));
}

INLINE vec vec_fma(vec a, vec b, vec sum)
{
    return _mm256_fmadd_ps(a, b, sum);
}

INLINE vec vec_max(vec a, vec b)
{
    return _mm256_max_ps(a, b);
}

INLINE vec vec_min(vec a, vec b)
{
    return _mm256_min_ps(a, b);
}

INLINE vec vec_divide(vec a, vec b)
{
    return _mm256_div_ps(a, b);
}

INLINE vec vec_sqrt(vec a)
{
    return _mm256_sqrt_ps(a);
}

INLINE vec vec_if_greater(vec a, vec b, vec yes, vec no)
{
    return _mm256_blendv_ps(no, yes, _mm256_cmp_ps(a, b, _CMP_GT_OQ));
}

INLINE vec vec_where_greater(vec a, vec b, vec value)
{
    return _mm256_and_ps(value, _mm256_cmp_ps(a, b, _CMP_GT_OQ));
}

INLINE vec vec_where_equal(vec a, vec b, vec value)
{
    return _mm256_and_ps(value, _mm256_cmp_ps(a, b, _CMP_EQ_OQ));
}

INLINE vec vec_bits_to_exponent(vec a)
{
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(a), 23));
}

INLINE vec vec_interleave_low(vec a, vec b)
{
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

INLINE vec vec_interleave_high(vec a, vec b)
{
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

#endif
