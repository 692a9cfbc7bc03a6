/* AVX-512 through SIMDe, and the few intrinsics that its version 0.7.4 lacks. */
#ifndef TESTS_KERNELS_EMULATED_AVX512_H
#define TESTS_KERNELS_EMULATED_AVX512_H

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define EACH_LANE(type, value)                                                                     \
    type result;                                                                                   \
    for (int lane = 0; lane < 16; lane++)                                                          \
        result[lane] = (value);                                                                    \
    return result

typedef float emulated_floats __attribute__((vector_size(64)));
typedef int32_t emulated_ints __attribute__((vector_size(64)));
typedef uint8_t emulated_bytes __attribute__((vector_size(16)));

static inline emulated_ints emulated_widen(emulated_bytes from)
{
    EACH_LANE(emulated_ints, from[lane]);
}

static inline emulated_floats emulated_load(uint16_t mask, const float *from)
{
    EACH_LANE(emulated_floats, mask >> lane & 1 ? from[lane] : 0);
}

static inline void emulated_store(float *to, uint16_t mask, emulated_floats value)
{
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1)
            to[lane] = value[lane];
}

/* NOLINTBEGIN(bugprone-reserved-identifier): these are the instruction set's own names. */
#undef _mm512_cvtepi32_ps
#undef _mm512_cvtepu8_epi32
#undef _mm512_cvttps_epi32
#undef _mm512_maskz_loadu_ps
#undef _mm512_mask_storeu_ps
#define _mm512_cvtepi32_ps(a) __builtin_convertvector((emulated_ints)(a), emulated_floats)
#define _mm512_cvtepu8_epi32(a) emulated_widen((emulated_bytes)(a))
#define _mm512_cvttps_epi32(a) ((simde__m512i) __builtin_convertvector(a, emulated_ints))
#define _mm512_maskz_loadu_ps emulated_load
#define _mm512_mask_storeu_ps emulated_store
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
