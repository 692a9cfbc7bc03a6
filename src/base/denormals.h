/* Flushing denormal floats to zero on this thread: arithmetic on them is very slow, and Adam's
 * moments decay into them. */
#ifndef BASE_DENORMALS_H
#define BASE_DENORMALS_H

#include <stdint.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#define FLUSH_BITS 0x8040U
#define READ_MODE(mode) ((mode) = _mm_getcsr())
#define WRITE_MODE(mode) _mm_setcsr((unsigned)(mode))
#elif defined(__aarch64__)
#define FLUSH_BITS (1U << 24)
#define READ_MODE(mode) __asm__ volatile("mrs %0, fpcr" : "=r"(mode))
#define WRITE_MODE(mode) __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory")
#elif defined(__arm__) && defined(__ARM_FP)
#define FLUSH_BITS (1U << 24)
#define READ_MODE(mode) __asm__ volatile("vmrs %0, fpscr" : "=r"(mode))
#define WRITE_MODE(mode) __asm__ volatile("vmsr fpscr, %0" : : "r"(mode) : "memory")
#else
#define FLUSH_BITS 0U
#define READ_MODE(mode) ((mode) = 0)
#define WRITE_MODE(mode) ((void)(mode))
#endif

/* Returns the mode to give to denormals_restore. */
static inline uintptr_t denormals_flush(void)
{
    uintptr_t mode;
    READ_MODE(mode);
    if ((mode & FLUSH_BITS) != FLUSH_BITS)
        WRITE_MODE(mode | FLUSH_BITS);
    return mode;
}

static inline void denormals_restore(uintptr_t mode)
{
    if ((mode & FLUSH_BITS) != FLUSH_BITS)
        WRITE_MODE(mode);
}

#endif
