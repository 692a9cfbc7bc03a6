/* Turns the names of a back end and an algorithm into a choice. */
#include "ops/compute.h"

#include "base/pool.h"
#include "kernels/kernels.h"

#include <string.h>

static bool select_kernels(compute *result, const char *name, cnn_error *error)
{
    switch (kernels_find(name, &result->kernels)) {
    case KERNELS_OK:
        result->backend = result->kernels->name;
        return true;
    case KERNELS_NOT_BUILT:
        return FAIL(error, CNN_ERROR_CPU, "this build has no %s back end; use --backend auto",
                    name);
    case KERNELS_NO_CPU:
        return FAIL(error, CNN_ERROR_CPU, "this CPU has no %s; use --backend auto", name);
    case KERNELS_NO_LIBRARY:
        return FAIL(error, CNN_ERROR_CPU,
                    "cannot load OpenBLAS; install it (on Debian, libopenblas0-pthread) or use "
                    "--backend auto");
    default:
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "unknown back end '%s'; use auto, reference, openblas, avx2, avx512 or neon",
                    name);
    }
}

bool compute_select(compute *result, const char *backend, const char *convolution, int threads,
                    cnn_error *error)
{
    static const char *const choices[] = {[CONV_AUTO] = "auto",
                                          [CONV_IM2COL] = "im2col",
                                          [CONV_WINOGRAD] = "winograd",
                                          [CONV_DIRECT] = "direct"};
    size_t choice = 0;
    while (convolution && strcmp(convolution, choices[choice]) != 0)
        if (++choice == COUNT_OF(choices))
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "unknown convolution algorithm '%s'; use auto, im2col, winograd or direct",
                        convolution);
    *result = (compute){.threads = pool_default_threads(threads),
                        .convolution = (conv_choice)choice,
                        .cpu = machine_cpu_layout(SYSTEM_CPU_FOLDER)};
    return select_kernels(result, backend ? backend : "auto", error);
}
