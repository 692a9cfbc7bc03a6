/* Augmentation of RGB pixels. Plain loads and stores move them between their three bytes and the
 * lanes of a vector, a block at a time. The results are those of plain C, bit for bit. */
#include "kernels/simd/simd.h"

#include "base/bytes.h"

typedef int32_t ints __attribute__((vector_size(sizeof(vec))));
typedef uint32_t words __attribute__((vector_size(sizeof(vec))));
typedef uint64_t longs __attribute__((vector_size(sizeof(vec))));

enum {
    BLOCK = 64, /* pixels */
    PAIRS = LANES / 2,
    EVEN_BYTES = 0x00ff00ff
};

INLINE ints clamp_ints(ints value, int32_t most)
{
    ints over = (value & ~(value >> 31)) - most;
    return (over & over >> 31) + most;
}

/* Each byte goes `weight` 256ths of the way to the second's. */
INLINE words blend_bytes(words first, words second, words weight)
{
    const uint32_t halves = 0x00800080;
    words rest = 256 - weight;
    words even = (first & EVEN_BYTES) * rest + (second & EVEN_BYTES) * weight + halves;
    words odd = (first >> 8 & EVEN_BYTES) * rest + (second >> 8 & EVEN_BYTES) * weight + halves;
    return (even >> 8 & EVEN_BYTES) | (odd & ~(uint32_t)EVEN_BYTES);
}

/* From every `step`th word. Each store but the last runs over into the next pixel. */
INLINE void store_pixels(const void *from, size_t step, size_t count, uint8_t *to)
{
    const uint8_t *word = from;
#pragma GCC unroll 8
    for (size_t i = 1; i < count; i++, word += step * sizeof(uint32_t), to += 3)
        memcpy(to, word, sizeof(uint32_t));
    memcpy(to, word, 3);
}

/* A pixel takes two lanes, which hold the two pixels on either side of its point. */
static void warp_rgb(const rgb_warp *given, size_t total, uint8_t *to)
{
    const rgb_warp row = *given;
    const int32_t stride = 3 * row.width;
    /* Eight bytes from the picture's last two pixels would run over, so those below end there. */
    const uint8_t *lower = row.pixels + stride - 2;
    ints x, y, offsets[BLOCK / PAIRS], across[BLOCK / PAIRS], down[BLOCK / PAIRS];
    longs above[BLOCK / PAIRS], below[BLOCK / PAIRS];
    for (int lane = 0; lane < LANES; lane++) {
        x[lane] = row.x + lane / 2 * row.x_along;
        y[lane] = row.y + lane / 2 * row.y_along;
    }
    for (size_t done = 0; done < total; done += BLOCK) {
        size_t count = MIN(total - done, BLOCK), vectors = divide_up(count, PAIRS);
        for (size_t v = 0; v < vectors; v++, x += PAIRS * row.x_along, y += PAIRS * row.y_along) {
            ints column = clamp_ints(x, (row.width - 1) << 16) >> 8;
            ints line = clamp_ints(y, (row.height - 1) << 16) >> 8;
            /* A comparison that holds is -1. */
            ints left = (column >> 8) + (column >> 8 == row.width - 1);
            ints top = (line >> 8) + (line >> 8 == row.height - 1);
            across[v] = column - (left << 8);
            down[v] = line - (top << 8);
            offsets[v] = top * stride + 3 * left;
        }
        for (size_t v = 0; v < vectors; v++) {
            UNROLL
            for (size_t i = 0; i < PAIRS; i++) {
                uint32_t at = load_u32((const uint8_t *)&offsets[v] + i * sizeof(uint64_t));
                memcpy((uint64_t *)&above[v] + i, row.pixels + at, sizeof(uint64_t));
                memcpy((uint64_t *)&below[v] + i, lower + at, sizeof(uint64_t));
            }
        }
        for (size_t v = 0; v < vectors; v++) {
            words both = blend_bytes((words)above[v], (words)(below[v] >> 16), (words)down[v]);
            above[v] = (longs)blend_bytes(both, (words)((longs)both >> 24), (words)across[v]);
        }
        store_pixels(above, 2, count, to + 3 * done);
    }
}

static void light_rgb(const lighting *given, uint8_t *pixels, size_t total)
{
    const lighting light = *given;
    ints block[BLOCK / LANES] = {0};
    for (size_t count; total; total -= count, pixels += 3 * count) {
        count = MIN(total, BLOCK);
#pragma GCC unroll 8
        for (size_t i = 0; i + 1 < count; i++)
            memcpy((int32_t *)block + i, pixels + 3 * i, sizeof(int32_t));
        memcpy((int32_t *)block + count - 1, pixels + 3 * (count - 1), 3);
        for (size_t v = 0; v < divide_up(count, LANES); v++) {
            ints levels[] = {block[v] & 0xff, block[v] >> 8 & 0xff, block[v] >> 16 & 0xff};
            ints added = LIGHT_ADDED(light, levels[0], levels[1], levels[2]);
            UNROLL
            for (int c = 0; c < 3; c++)
                levels[c] = clamp_ints((LIGHT_OWN(light, levels[c]) + added) >> 4, UINT8_MAX);
            block[v] = levels[0] | levels[1] << 8 | levels[2] << 16;
        }
        store_pixels(block, 1, count, pixels);
    }
}

void SIMD_NAME(fill_pixels)(kernel_table *table)
{
    table->warp_rgb = FOR_TRAINING(warp_rgb);
    table->light_rgb = FOR_TRAINING(light_rgb);
}
