/* The levels that --backend names, and a kernel table for each. */
#include "base/size.h"
#include "kernels/fill.h"

#include <pthread.h>
#include <string.h>

enum {
    UP_TO_AVX512 = CPU_AVX2 | CPU_AVX512F | CPU_AVX512,
    UP_TO_VNNI = UP_TO_AVX512 | CPU_AVX_VNNI | CPU_AVX512_VNNI | CPU_AVX512_VBMI,
    UP_TO_BF16 = UP_TO_VNNI | CPU_AVX512_BF16 | CPU_FAST_BF16,
    AMX = CPU_AMX_INT8 | CPU_AMX_BF16,
    UP_TO_FP16 = CPU_NEON | CPU_NEON_DOT | CPU_NEON_FP16,
#if defined(KERNELS_AVX512)
    BUILT = UP_TO_BF16 | AMX,
#elif defined(KERNELS_AVX2)
    BUILT = CPU_AVX2 | CPU_AVX_VNNI,
#elif defined(KERNELS_NEON)
    BUILT = UP_TO_FP16 | CPU_NEON_I8MM | CPU_NEON_BF16,
#else
    BUILT = 0,
#endif
};

/* From the slowest to the fastest. */
static const struct level {
    const char *name;
    cpu_flags needs, mask;
} levels[] = {
    {"reference", 0, 0},
    {"avx2", CPU_AVX2, CPU_AVX2},
    {"avx-vnni", CPU_AVX_VNNI, CPU_AVX2 | CPU_AVX_VNNI},
    {"avx512", CPU_AVX512F, UP_TO_AVX512},
    {"avx512-vnni", CPU_AVX512_VNNI, UP_TO_VNNI},
    {"avx512-bf16", CPU_AVX512_BF16, UP_TO_BF16},
    {"amx", AMX, UP_TO_BF16 | AMX},
    {"neon", CPU_NEON, CPU_NEON | CPU_NEON_DOT},
    {"neon-fp16", CPU_NEON_FP16, UP_TO_FP16},
    {"neon-i8mm", CPU_NEON_I8MM, UP_TO_FP16 | CPU_NEON_I8MM | CPU_NEON_BF16},
};

static kernel_table tables[COUNT_OF(levels)], openblas_table;
static size_t best;
static kernels_status openblas_status = KERNELS_NOT_BUILT;
static pthread_once_t own_once = PTHREAD_ONCE_INIT, openblas_once = PTHREAD_ONCE_INIT;

static void fill(kernel_table *table, const char *name, cpu_flags flags)
{
    *table = (kernel_table){.name = name, .flags = flags};
    reference_fill_matrix(table);
    reference_fill_elementwise(table);
    reference_fill_channels(table);
    reference_fill_convolution(table);
    reference_fill_winograd(table);
#ifdef KERNELS_AVX2
    if (flags & CPU_AVX2)
        avx2_fill(table);
#endif
#ifdef KERNELS_AVX512
    if (flags & CPU_AVX512F)
        avx512_fill(table);
#endif
#ifdef KERNELS_NEON
    if (flags & CPU_NEON)
        neon_fill(table);
#endif
}

static kernels_status level_status(size_t index)
{
    if (!cpu_has(BUILT, levels[index].needs))
        return KERNELS_NOT_BUILT;
    return cpu_has(cpu_detect(), levels[index].needs) ? KERNELS_OK : KERNELS_NO_CPU;
}

static void fill_own(void)
{
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        if (level_status(i) == KERNELS_OK) {
            fill(&tables[i], levels[i].name, cpu_detect() & levels[i].mask);
            best = i;
        }
    }
}

static void fill_openblas(void)
{
#ifdef KERNELS_OPENBLAS
    /* A baseline, so it has nothing beyond float32 vectors. */
    fill(&openblas_table, "openblas",
         tables[best].flags & (UP_TO_AVX512 | CPU_NEON | CPU_NEON_DOT));
    openblas_status = openblas_fill(&openblas_table) ? KERNELS_OK : KERNELS_NO_LIBRARY;
#endif
}

static kernels_status find_openblas(const kernel_table **table)
{
    pthread_once(&openblas_once, fill_openblas);
    *table = openblas_status == KERNELS_OK ? &openblas_table : NULL;
    return openblas_status;
}

kernels_status kernels_find(const char *name, const kernel_table **table)
{
    pthread_once(&own_once, fill_own);
    if (strcmp(name, "openblas") == 0)
        return find_openblas(table);
    if (strcmp(name, "auto") == 0) {
        if (best > 0 || find_openblas(table) != KERNELS_OK)
            *table = &tables[best];
        return KERNELS_OK;
    }
    for (size_t i = 0; i < COUNT_OF(levels); i++) {
        if (strcmp(name, levels[i].name) == 0) {
            *table = tables[i].name ? &tables[i] : NULL;
            return level_status(i);
        }
    }
    return KERNELS_UNKNOWN_NAME;
}

const kernel_table *kernels_reference(void)
{
    pthread_once(&own_once, fill_own);
    return &tables[0];
}

const char *kernels_openblas_core(void)
{
#ifdef KERNELS_OPENBLAS
    const kernel_table *table;
    if (kernels_find("openblas", &table) == KERNELS_OK)
        return openblas_core();
#endif
    return NULL;
}
