/* The matrix product through OpenBLAS, which is loaded on first use because a linked one starts
 * its threads before main. */
#include "kernels/fill.h"

#include <dlfcn.h>

enum {
    ROW_MAJOR = 101,
    AS_IT_IS = 111,
    TRANSPOSED = 112
};

/* Set once, with the table. */
static struct {
    void (*sgemm)(int order, int a_form, int b_form, int rows, int columns, int depth, float alpha,
                  const float *a, int a_stride, const float *b, int b_stride, float beta, float *c,
                  int c_stride);
    const char *(*core_name)(void);
    void (*add)(const float *a, const float *b, float *y, size_t count, limits clamp);
} library;

static void gemm(const gemm_block *block)
{
    bool plain = block->a_depth == 1 && block->a_row >= block->depth;
    library.sgemm(ROW_MAJOR, plain ? AS_IT_IS : TRANSPOSED, AS_IT_IS, (int)block->rows,
                  (int)block->columns, (int)block->depth, 1, block->a,
                  (int)(plain ? block->a_row : block->a_depth), block->b, (int)block->b_depth,
                  block->accumulate ? 1 : 0, block->c, (int)block->c_row);

    limits clamp = block->clamp ? *block->clamp : NO_LIMITS;
    for (size_t i = 0; i < block->rows; i++) {
        float *row = block->c + i * block->c_row;
        if (block->residual)
            library.add(row, block->residual + i * block->c_row, row, block->columns, NO_LIMITS);
        if (block->bias || block->clamp)
            library.add(row, block->bias, row, block->columns, clamp);
    }
}

bool openblas_fill(kernel_table *table)
{
    void *handle = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
    if (!handle)
        return false;
    void (*set_threads)(int);
    *(void **)&set_threads = dlsym(handle, "openblas_set_num_threads");
    *(void **)&library.sgemm = dlsym(handle, "cblas_sgemm");
    *(void **)&library.core_name = dlsym(handle, "openblas_get_corename");
    if (!set_threads || !library.sgemm || !library.core_name) {
        dlclose(handle);
        return false;
    }
    set_threads(1); /* our own threads call it */
    library.add = table->add;
    table->gemm = gemm;
    table->panel = 0;
    return true;
}

const char *openblas_core(void)
{
    return library.core_name();
}
