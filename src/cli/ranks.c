/* What can be known of the ranks without MPI. */
#include "cli/ranks.h"

#include <limits.h>
#include <stdlib.h>
#include <unistd.h>

int ranks_launched(void)
{
    /* Those of Open MPI, and of MPICH and Slurm. */
    static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        const char *text = getenv(sizes[i]);
        long size = text ? strtol(text, NULL, 10) : 0;
        if (size > 0)
            return (int)MIN(size, INT_MAX);
    }
    return getenv("PMIX_RANK") ? -1 : 0;
}

int ranks_fair_cores(const cluster *ranks)
{
    return (int)(sysconf(_SC_NPROCESSORS_ONLN) / ranks->machine_size);
}
