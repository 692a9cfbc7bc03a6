/* Finds out what the CPU can do, and keeps a kernel table for each back end. */
#include "kernels/fill.h"

#include <pthread.h>
#include <string.h>

#if defined(KERNELS_NEON) && defined(__arm__)
#include <sys/auxv.h>
#endif

typedef enum backend {
    REFERENCE,
    AVX2,
    AVX512,
    NEON,
    OPENBLAS,
    BACKEND_COUNT
} backend;

static const char *const names[BACKEND_COUNT] = {"reference", "avx2", "avx512", "neon", "openblas"};
static kernel_table tables[BACKEND_COUNT];
static kernels_status statuses[BACKEND_COUNT];
static pthread_once_t own_once = PTHREAD_ONCE_INIT, openblas_once = PTHREAD_ONCE_INIT;

static void fill_reference(kernel_table *table)
{
    reference_fill_matrix(table);
    reference_fill_elementwise(table);
    reference_fill_channels(table);
    reference_fill_convolution(table);
    reference_fill_winograd(table);
}

static void offer(backend which, bool supported, void (*fill)(kernel_table *table))
{
    statuses[which] = supported ? KERNELS_OK : KERNELS_NO_CPU;
    if (supported) {
        tables[which] = tables[REFERENCE];
        tables[which].name = names[which];
        fill(&tables[which]);
    }
}

static void fill_own(void)
{
    for (int i = 0; i < BACKEND_COUNT; i++)
        statuses[i] = KERNELS_NOT_BUILT;
    offer(REFERENCE, true, fill_reference);
#ifdef KERNELS_AVX2
    offer(AVX2, __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"), avx2_fill);
#endif
#ifdef KERNELS_AVX512
    offer(AVX512, __builtin_cpu_supports("avx512f"), avx512_fill);
#endif
#if defined(KERNELS_NEON) && defined(__arm__)
    const unsigned long needed = HWCAP_ARM_NEON | HWCAP_ARM_VFPv4;
    offer(NEON, (getauxval(AT_HWCAP) & needed) == needed, neon_fill);
#elif defined(KERNELS_NEON)
    offer(NEON, true, neon_fill);
#endif
}

/* AVX-512 is left out: its kernels have been tested only through SIMDe. */
static backend best_own(void)
{
    if (statuses[AVX2] == KERNELS_OK)
        return AVX2;
    return statuses[NEON] == KERNELS_OK ? NEON : REFERENCE;
}

static void fill_openblas(void)
{
#ifdef KERNELS_OPENBLAS
    tables[OPENBLAS] = tables[best_own()];
    tables[OPENBLAS].name = names[OPENBLAS];
    statuses[OPENBLAS] = openblas_fill(&tables[OPENBLAS]) ? KERNELS_OK : KERNELS_NO_LIBRARY;
#endif
}

static kernels_status take(backend which, const kernel_table **table)
{
    if (which == OPENBLAS)
        pthread_once(&openblas_once, fill_openblas);
    *table = statuses[which] == KERNELS_OK ? &tables[which] : NULL;
    return statuses[which];
}

kernels_status kernels_find(const char *name, const kernel_table **table)
{
    pthread_once(&own_once, fill_own);
    if (strcmp(name, "auto") == 0) {
        if (best_own() == REFERENCE && take(OPENBLAS, table) == KERNELS_OK)
            return KERNELS_OK;
        return take(best_own(), table);
    }
    for (int i = 0; i < BACKEND_COUNT; i++)
        if (strcmp(name, names[i]) == 0)
            return take((backend)i, table);
    return KERNELS_UNKNOWN_NAME;
}

const kernel_table *kernels_reference(void)
{
    pthread_once(&own_once, fill_own);
    return &tables[REFERENCE];
}

const char *kernels_openblas_core(void)
{
#ifdef KERNELS_OPENBLAS
    const kernel_table *table;
    if (kernels_find(names[OPENBLAS], &table) == KERNELS_OK)
        return openblas_core();
#endif
    return NULL;
}
