/* Lists the back ends that this machine can run. */
#include "tests/kernels/backends.h"

#include "base/size.h"

void emulated_avx512_fill(kernel_table *table);

static const kernel_table *tables[8];
static size_t count;

size_t test_backend_count(void)
{
    static const char *const names[] = {"reference", "avx2", "avx512", "neon", "openblas"};
    if (count)
        return count;
    for (size_t i = 0; i < COUNT_OF(names); i++)
        count += kernels_find(names[i], &tables[count]) == KERNELS_OK;
#ifdef KERNELS_SIMDE
    static kernel_table emulated;
    emulated = *kernels_reference();
    emulated.name = "avx512 through SIMDe";
    emulated_avx512_fill(&emulated);
    tables[count++] = &emulated;
#endif
    return count;
}

const kernel_table *test_backend(size_t index)
{
    return tables[index % test_backend_count()];
}
