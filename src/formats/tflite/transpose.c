/* Transposes in square tiles, so that both sides stay in the cache. */
#include "formats/tflite/transpose.h"

#include "base/size.h"

#include <string.h>

enum {
    TILE = 32
};

static inline void transpose(char *to, const char *from, size_t rows, size_t columns, size_t size)
{
    for (size_t top = 0; top < rows; top += TILE)
        for (size_t left = 0; left < columns; left += TILE)
            for (size_t column = left; column < MIN(left + TILE, columns); column++)
                for (size_t row = top; row < MIN(top + TILE, rows); row++)
                    memcpy(to + (column * rows + row) * size,
                           from + (row * columns + column) * size, size);
}

void transpose_matrix(void *to, const void *from, size_t rows, size_t columns, size_t size)
{
    /* With a constant size, the copy is one move and not a call. */
    if (size == sizeof(float))
        transpose(to, from, rows, columns, sizeof(float));
    else if (size == 1)
        transpose(to, from, rows, columns, 1);
    else
        transpose(to, from, rows, columns, size);
}
