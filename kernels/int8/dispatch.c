/* Picks the integer kernels that go with a table of float kernels. */
#include "kernels/int8/fill.h"

#if defined(__x86_64__) || defined(__aarch64__)
static bool fill_agrees(int8_fill *fill)
{
    int8_kernels table = int8_reference;
    fill(&table);
    return int8_agrees(&table, &int8_reference);
}
#endif

#if defined(__x86_64__)

static bool avx_vnni_agrees(void)
{
    return fill_agrees(int8_avx_vnni_products);
}

#ifndef KERNELS_NO_AVX512
static bool avx512_vnni_agrees(void)
{
    return fill_agrees(int8_avx512_vnni_products);
}

static bool vbmi_agrees(void)
{
    return fill_agrees(int8_vbmi_fill);
}

static bool amx_agrees(void)
{
    return fill_agrees(int8_amx_fill);
}
#endif

static void fill(int8_kernels *table, cpu_flags flags)
{
#ifndef KERNELS_NO_AVX512
    if (cpu_has(flags, CPU_AVX512)) {
        int8_avx512_elements(table);
        if (cpu_has(flags, CPU_AVX512_VBMI) && cpu_verify(CPU_AVX512_VBMI, vbmi_agrees))
            int8_vbmi_fill(table);
        if (!cpu_has(flags, CPU_AVX512_VNNI) || !cpu_verify(CPU_AVX512_VNNI, avx512_vnni_agrees)) {
            int8_avx512_products(table);
            return;
        }
        int8_avx512_vnni_products(table);
        if (cpu_has(flags, CPU_AMX_INT8) && cpu_verify(CPU_AMX_INT8, amx_agrees))
            int8_amx_fill(table);
        return;
    }
#endif
    if (cpu_has(flags, CPU_AVX2)) {
        int8_avx2_elements(table);
        if (cpu_has(flags, CPU_AVX_VNNI) && cpu_verify(CPU_AVX_VNNI, avx_vnni_agrees))
            int8_avx_vnni_products(table);
        else
            int8_avx2_products(table);
    }
}

#elif defined(__aarch64__) || defined(__arm__)

#ifdef __aarch64__
static bool i8mm_agrees(void)
{
    return fill_agrees(int8_neon_i8mm_fill);
}
#endif

static void fill(int8_kernels *table, cpu_flags flags)
{
    if (cpu_has(flags, CPU_NEON))
        int8_neon_fill(table);
    if (cpu_has(flags, CPU_NEON | CPU_NEON_DOT))
        int8_neon_dot_fill(table);
#ifdef __aarch64__
    if (cpu_has(flags, CPU_NEON_DOT | CPU_NEON_I8MM) && cpu_verify(CPU_NEON_I8MM, i8mm_agrees))
        int8_neon_i8mm_fill(table);
#endif
}

#else

static void fill(int8_kernels *table, cpu_flags flags)
{
    (void)table;
    (void)flags;
}

#endif

int8_kernels int8_kernels_for(const kernel_table *floats)
{
    int8_kernels table = int8_reference;
    fill(&table, floats->flags);
    return table;
}
