/* Picks the integer kernels that go with a table of float kernels. */
#include "kernels/int8/tables.h"

#if (defined(__aarch64__) || defined(__arm__)) && defined(__linux__)
#include <sys/auxv.h>
#if defined(__arm__) && !defined(HWCAP_ASIMDDP)
#define HWCAP_ASIMDDP (1UL << 24) /* Linux tells 32-bit programs since version 6.2 */
#endif
#endif

const int8_kernels *int8_kernels_for(const kernel_table *floats)
{
#if defined(__x86_64__)
    const int8_kernels *tuned = &int8_avx2;
#elif defined(HWCAP_ASIMDDP)
    const int8_kernels *tuned = getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? &int8_neon_dot : &int8_neon;
#elif defined(__aarch64__) || defined(__arm__)
    const int8_kernels *tuned = &int8_neon;
#else
    const int8_kernels *tuned = &int8_reference;
#endif
    const kernel_table *same_set;
    bool usable =
        floats != kernels_reference() && kernels_find(tuned->name, &same_set) == KERNELS_OK;
    return usable ? tuned : &int8_reference;
}
