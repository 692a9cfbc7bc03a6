/* Matrix and depthwise products for AVX2 and AVX-512, with INT8_VNNI or without.
 *
 * A lane of 32 bits sums either a pair of 16-bit products or a quad of 8-bit ones. Without VNNI the
 * quads go through vpmaddubsw, which saturates each half of a quad to 16 bits; the form is then
 * guarded, and exact all the same. */
#include "kernels/int8/pieces.h"
#include "kernels/int8/x86.h"

#ifdef KERNELS_EMULATED_VNNI
#include "tests/ops/int8/emulated_vnni.h"
#endif

#if defined(__AVX512BW__) && defined(INT8_VNNI)
#define LEVEL(name) int8_avx512_vnni_##name
#define VNNI(instruction) instruction " %2, %1, %0"
#elif defined(__AVX512BW__)
#define LEVEL(name) int8_avx512_##name
#elif defined(INT8_VNNI)
#define LEVEL(name) int8_avx_vnni_##name
#define VNNI(instruction) "%{vex%} " instruction " %2, %1, %0"
#else
#define LEVEL(name) int8_avx2_##name
#endif

enum {
    ROWS = 6,
    WIDEST = BYTES / 16, /* vectors in a row of a tile: 24 or 12 sums, in 32 or 16 registers */
    LANE = sizeof(int32_t),
    BLOCK_STEP = INT8_BLOCK * LANE, /* the bytes of a block's weights for one lane of depth */
    LARGEST_SAFE_PAIR = 256         /* times a weight of -128, it just fits 16 bits */
};

typedef enum product_kind {
    PAIRS,
    QUADS,
    NARROW_PAIRS, /* whose weights are bytes */
} product_kind;

#ifdef INT8_VNNI
#define IS_GUARDED(kind) false
#else
#define IS_GUARDED(kind) ((kind) == QUADS)
#endif

/* In assembly, since the compiler would move the sums from register to register and spill some. */
INLINE vector add_products(vector sums, vector values, vector weights, product_kind kind)
{
#if defined(INT8_VNNI) && defined(KERNELS_EMULATED_VNNI)
    return kind == QUADS ? emulated_vpdpbusd(sums, values, weights)
                         : emulated_vpdpwssd(sums, values, weights);
#elif defined(INT8_VNNI)
    if (kind == QUADS)
        __asm__(VNNI("vpdpbusd")
                : "+" IN_REGISTER(sums)
                : IN_REGISTER(values), IN_REGISTER(weights));
    else
        __asm__(VNNI("vpdpwssd")
                : "+" IN_REGISTER(sums)
                : IN_REGISTER(values), IN_REGISTER(weights));
    return sums;
#else
    vector products;
    if (kind == QUADS) {
#ifdef __AVX512BW__
#define ONES "v"(_mm512_set1_epi16(1))
#else
        static const vector ones = {0x1000100010001, 0x1000100010001, 0x1000100010001,
                                    0x1000100010001};
#define ONES "m"(ones) /* no register is left */
#endif
        __asm__("vpmaddubsw %3, %2, %1\n\tvpmaddwd %4, %1, %1\n\tvpaddd %1, %0, %0"
                : "+" IN_REGISTER(sums), "=&" IN_REGISTER(products)
                : IN_REGISTER(values), IN_REGISTER(weights), ONES);
    } else {
        __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                : "+" IN_REGISTER(sums), "=&" IN_REGISTER(products)
                : IN_REGISTER(values), IN_REGISTER(weights));
    }
    return sums;
#endif
}

INLINE vector broadcast_lane(const void *from)
{
    float lane; /* broadcasting a float takes no arithmetic unit */
    memcpy(&lane, from, sizeof lane);
    return WHOLE(castps)(V(set1_ps)(lane));
}

/* Some columns of a product, from the first row on. */
typedef struct strip {
    const uint8_t *weights;
    size_t block_bytes;
    const int8_channels *channels;
    uint8_t *y;
    size_t y_row, columns;
} strip;

INLINE strip strip_at(const int8_product *product, size_t first, int vectors, size_t block_bytes)
{
    return (strip){(const uint8_t *)product->weights + first / INT8_BLOCK * block_bytes,
                   block_bytes,
                   product->channels + first / INT8_BLOCK,
                   product->y + first,
                   product->y_row,
                   MIN(product->columns - first, (size_t)vectors * LANES)};
}

/* The weights of vector `v` of a strip, for the lane that is `at` bytes into a row of values. */
INLINE vector load_weights(const strip *part, int v, size_t at, product_kind kind)
{
    const uint8_t *block = part->weights + v * LANES / INT8_BLOCK * part->block_bytes;
    size_t offset = at * INT8_BLOCK + (size_t)v * BYTES % BLOCK_STEP;
    if (kind != NARROW_PAIRS)
        return load(block + offset);
#ifdef __AVX512BW__
    return _mm512_cvtepi8_epi16(_mm256_loadu_si256((const __m256i *)(block + offset / 2)));
#else
    return _mm256_cvtepi8_epi16(_mm_loadu_si128((const __m128i *)(block + offset / 2)));
#endif
}

INLINE void start_tile(const strip *part, int rows, int vectors, vector sums[])
{
    UNROLL
    for (int i = 0; i < rows * vectors; i++) {
        int c = i % vectors * LANES;
        sums[i] = load(part->channels[c / INT8_BLOCK].bias + c % INT8_BLOCK);
    }
}

/* Stores those of the rows from `first` on that are among the next `left`. */
INLINE void store_tile(const strip *part, const encoder *code, size_t first, size_t left, int rows,
                       int vectors, const vector sums[])
{
    floats scales[WIDEST];
    UNROLL
    for (int v = 0; v < vectors; v++)
        scales[v] =
            V(loadu_ps)(part->channels[v * LANES / INT8_BLOCK].scales + v * LANES % INT8_BLOCK);
    uint8_t *y = part->y + first * part->y_row;
    UNROLL
    for (int i = 0; i < rows * vectors; i += PACKED) {
        vector steps[PACKED];
        UNROLL
        for (int k = 0; k < PACKED; k++)
            steps[k] =
                i + k < rows * vectors ? rescale(sums[i + k], scales[k % vectors]) : steps[0];
        vector bytes = after_packing(encode(code, steps));
        UNROLL
        for (int k = 0; k < PACKED / vectors; k++, y += part->y_row)
            if (i / vectors + k < rows && (size_t)(i / vectors) + (size_t)k < left)
                store_row(y, bytes, vectors, k, part->columns);
    }
}

/* What was taken out of one lane of a tile's rows so that nothing saturates. A tile's list of these
 * is ended by one whose `at` is END_OF_TILE. */
typedef struct excess {
    uint32_t at, lanes[ROWS];
} excess;

#define END_OF_TILE UINT32_MAX

#ifndef INT8_VNNI
/* The rows of the tile that starts with `left` to go. One or two are not worth a whole tile. */
INLINE size_t tile_rows(size_t left)
{
    return left > 2 ? MIN(left, (size_t)ROWS) : 1;
}

/* A bit for each lane in which some row has an unsafe pair. */
INLINE unsigned unsafe_lanes(const uint8_t *x, size_t x_row, size_t rows)
{
    vector largest = WHOLE(setzero)();
    for (size_t row = 0; row < rows; row++)
        largest = V(max_epi16)(largest, V(maddubs_epi16)(load(x + row * x_row), all_bytes(1)));
    vector over = V(subs_epu16)(largest, V(set1_epi16)(LARGEST_SAFE_PAIR));
#ifdef __AVX512BW__
    return _mm512_test_epi32_mask(over, over);
#else
    return (unsigned)_mm256_movemask_ps(
        _mm256_castsi256_ps(_mm256_cmpgt_epi32(over, _mm256_setzero_si256())));
#endif
}

/* Moves the second value of each pair, in the lanes that need it, from the rows to the lists. */
static void take_out_excess(const int8_product *product)
{
    const uint32_t seconds = 0xff00ff00;
    excess *next = product->spare;
    size_t x_row = product->x_row, depth = product->depth;
    for (size_t first = 0, rows; first < product->rows; first += rows) {
        rows = tile_rows(product->rows - first);
        uint8_t *x = (uint8_t *)product->x + first * x_row;
        for (size_t start = 0; start < depth; start += BYTES) {
            for (unsigned lanes = unsafe_lanes(x + start, x_row, rows); lanes; lanes &= lanes - 1) {
                size_t at = start + LANE * (size_t)__builtin_ctz(lanes);
                if (at >= depth)
                    break;
                next->at = (uint32_t)at;
                for (size_t row = 0; row < rows; row++) {
                    uint32_t lane;
                    memcpy(&lane, x + row * x_row + at, LANE);
                    next->lanes[row] = lane & seconds;
                    lane &= ~seconds;
                    memcpy(x + row * x_row + at, &lane, LANE);
                }
                next++;
            }
        }
        next++->at = END_OF_TILE;
    }
}
#endif

INLINE void add_lane(const strip *part, size_t at, const uint8_t *x, size_t x_row, int rows,
                     int vectors, product_kind kind, vector sums[])
{
    vector weights[WIDEST];
    UNROLL
    for (int v = 0; v < vectors; v++)
        weights[v] = load_weights(part, v, at, kind);
    UNROLL
    for (int row = 0; row < rows; row++) {
        vector values = broadcast_lane(x + row * x_row);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[row * vectors + v] =
                add_products(sums[row * vectors + v], values, weights[v], kind);
    }
}

/* Where the tiles of a strip have got to. While they work, they fetch the next strip's weights. */
typedef struct progress {
    const excess *excesses;
    uintptr_t ahead;
    size_t ahead_step;
} progress;

INLINE void multiply_tile(const int8_product *product, const strip *part, const encoder *code,
                          size_t first, int rows, int vectors, product_kind kind, progress *state)
{
    vector sums[ROWS * WIDEST];
    start_tile(part, rows, vectors, sums);
    const uint8_t *x = (const uint8_t *)product->x + first * product->x_row;
    size_t row_bytes = product->depth * (kind == QUADS ? 1 : 2), at = 0;
    do {
        if (rows > 1) {
            // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie beyond the weights
            _mm_prefetch((const char *)state->ahead, _MM_HINT_T1);
            state->ahead += state->ahead_step;
        }
        add_lane(part, at, x + at, product->x_row, rows, vectors, kind, sums);
        at += LANE;
    } while (at < row_bytes);
    if (IS_GUARDED(kind)) {
        const excess *item = state->excesses;
        for (; item->at != END_OF_TILE; item++)
            add_lane(part, item->at, (const uint8_t *)item->lanes, LANE, rows, vectors, kind, sums);
        state->excesses = item + 1;
    }
    store_tile(part, code, first, product->rows - first, rows, vectors, sums);
}

INLINE void multiply_strip(const int8_product *product, const encoder *code, size_t column,
                           int vectors, product_kind kind)
{
    size_t block_bytes = product->depth * INT8_BLOCK * (kind == PAIRS ? 2 : 1);
    const strip part = strip_at(product, column, vectors, block_bytes);
    progress state = {product->spare, (uintptr_t)part.channels, 0};
    if (product->weights_are_far) {
        size_t lane_bytes = (size_t)vectors * BYTES, tiles = MAX(product->rows / ROWS, 1U);
        state.ahead = (uintptr_t)part.weights + block_bytes * lane_bytes / BLOCK_STEP;
        state.ahead_step = MIN(divide_up(lane_bytes, tiles), (size_t)INT8_LINE);
    }
    size_t first = 0;
    for (; kind != NARROW_PAIRS && first + 2 < product->rows; first += ROWS)
        multiply_tile(product, &part, code, first, ROWS, vectors, kind, &state);
    for (; first < product->rows; first++)
        multiply_tile(product, &part, code, first, 1, vectors, kind, &state);
}

INLINE void depthwise_strip(const int8_product *product, const encoder *code, size_t column,
                            int vectors, product_kind kind)
{
    enum {
        PIXELS = INT8_DEPTHWISE_PIXELS
    };
    size_t taps = product->depth / (kind == QUADS ? 4 : 2), x_row = product->x_row;
    const strip part = strip_at(product, column, vectors, taps * BLOCK_STEP);
    const uint8_t *x = (const uint8_t *)product->x + column * LANE;
    for (size_t first = 0; first < product->rows; first += PIXELS, x += PIXELS * x_row) {
        vector sums[PIXELS * WIDEST];
        start_tile(&part, PIXELS, vectors, sums);
        size_t tap = 0;
        do {
            const uint8_t *values = x + product->taps[tap];
            UNROLL
            for (int v = 0; v < vectors; v++) {
                vector weights = load_weights(&part, v, tap * LANE, kind);
                UNROLL
                for (int row = 0; row < PIXELS; row++)
                    sums[row * vectors + v] =
                        add_products(sums[row * vectors + v],
                                     load(values + row * x_row + (size_t)v * BYTES), weights, kind);
            }
        } while (++tap < taps);
        store_tile(&part, code, first, product->rows - first, PIXELS, vectors, sums);
    }
}

typedef void strip_kernel(const int8_product *product, const encoder *code, size_t column,
                          int vectors, product_kind kind);

/* The widest strips first. */
INLINE void in_strips(const int8_product *given, product_kind kind, strip_kernel *kernel)
{
    const int8_product product = *given; /* which `y` cannot point into */
    const encoder code = encoder_of(product.coding);
    size_t column = 0;
    for (; column + (size_t)(WIDEST - 1) * LANES < product.columns;
         column += (size_t)WIDEST * LANES)
        kernel(&product, &code, column, WIDEST, kind);
    if (WIDEST > 2 && column + LANES < product.columns) {
        kernel(&product, &code, column, 2, kind);
        column += (size_t)2 * LANES;
    }
    if (column < product.columns)
        kernel(&product, &code, column, 1, kind);
}

static void multiply_pairs(const int8_product *product)
{
    in_strips(product, PAIRS, multiply_strip);
}

static void multiply_quads(const int8_product *product)
{
#ifndef INT8_VNNI
    take_out_excess(product);
#endif
    in_strips(product, QUADS, multiply_strip);
}

static void depthwise_pairs(const int8_product *product)
{
    in_strips(product, PAIRS, depthwise_strip);
}

/* Up to 16 bytes. */
INLINE __m128i load_piece(const uint8_t *x, size_t size, uint8_t flip)
{
    __m128i bytes = size == 16  ? _mm_loadu_si128((const __m128i *)x)
                    : size == 8 ? _mm_loadu_si64(x)
                                : _mm_cvtsi32_si128(*x);
    return _mm_xor_si128(bytes, _mm_set1_epi8((char)flip));
}

INLINE void copy_piece(const int8_copy *copy, size_t x_at, uint8_t *y, size_t at, size_t size)
{
    const uint8_t *x = copy->x[0] + x_at + at;
    if (size == BYTES) {
        store(y + at, flipped(load(x), copy->flip));
    } else {
        __m128i bytes = load_piece(x, size, copy->flip);
        memcpy(y + at, &bytes, size);
    }
}

INLINE void widen_piece(const int8_copy *copy, size_t x_at, uint8_t *y, size_t at, size_t size)
{
    __m128i bytes = load_piece(copy->x[0] + x_at + at, size, copy->flip);
    if (size == 16) {
        _mm256_storeu_si256((__m256i *)(y + 2 * at), _mm256_cvtepu8_epi16(bytes));
    } else {
        __m128i words = _mm_cvtepu8_epi16(bytes);
        memcpy(y + 2 * at, &words, 2 * size);
    }
}

/* A lane is the bytes of four sources, or those of two with a zero after each. */
INLINE void stack_piece(const int8_copy *copy, size_t x_at, uint8_t *y, size_t at, size_t size,
                        int sources)
{
    if (size < BYTES) {
        __m128i rows[4] = {0}, lanes[PACKED];
        UNROLL
        for (int k = 0; k < sources; k++)
            rows[k * 4 / sources] = load_piece(copy->x[k] + x_at + at, size, copy->flip);
        UNROLL
        for (int half = 0; half < 2; half++) {
            __m128i low =
                half ? _mm_unpackhi_epi8(rows[0], rows[1]) : _mm_unpacklo_epi8(rows[0], rows[1]);
            __m128i high =
                half ? _mm_unpackhi_epi8(rows[2], rows[3]) : _mm_unpacklo_epi8(rows[2], rows[3]);
            lanes[2 * half] = _mm_unpacklo_epi16(low, high);
            lanes[2 * half + 1] = _mm_unpackhi_epi16(low, high);
        }
        UNROLL
        for (size_t k = 0; k < divide_up(size, PACKED); k++)
            memcpy(y + at * LANE + k * sizeof *lanes, &lanes[k], MIN(size * LANE, sizeof *lanes));
        return;
    }
    vector rows[4];
    UNROLL
    for (int k = 0; k < sources; k++)
        rows[k] = before_unpacking(flipped(load(copy->x[k] + x_at + at), copy->flip));
    UNROLL
    for (int k = 0; k < PACKED; k++) {
        vector low = unpack_bytes(rows[0], rows[1], k / 2);
        store(y + at * LANE + (size_t)k * BYTES,
              sources == 4 ? unpack_words(low, unpack_bytes(rows[2], rows[3], k / 2), k % 2)
                           : unpack_bytes(low, WHOLE(setzero)(), k % 2));
    }
}

INLINE void stack_two_piece(const int8_copy *copy, size_t x_at, uint8_t *y, size_t at, size_t size)
{
    stack_piece(copy, x_at, y, at, size, 2);
}

static void copy_bytes(const int8_copy *copy)
{
    copy_rows(copy, BYTES, copy_piece);
}

static void widen(const int8_copy *copy)
{
    copy_rows(copy, 16, widen_piece);
}

static void stack_two(const int8_copy *copy)
{
    copy_rows(copy, BYTES, stack_two_piece);
}

#define IN_PAIRS .value_size = 2, .unit = 2, .depth_step = 2
#define IN_QUADS .value_size = 1, .weight_size = 1, .unit = 4, .depth_step = 4

static const int8_form words = {"int8",           widen,       multiply_pairs, IN_PAIRS,
                                .weight_size = 2, .rows = ROWS};
static const int8_form depthwise_words = {
    "int8", stack_two, depthwise_pairs, IN_PAIRS, .weight_size = 2, .rows = INT8_DEPTHWISE_PIXELS};

#ifdef INT8_VNNI

INLINE void stack_four_piece(const int8_copy *copy, size_t x_at, uint8_t *y, size_t at, size_t size)
{
    stack_piece(copy, x_at, y, at, size, 4);
}

static void stack_four(const int8_copy *copy)
{
    copy_rows(copy, BYTES, stack_four_piece);
}

static void depthwise_quads(const int8_product *product)
{
    in_strips(product, QUADS, depthwise_strip);
}

const int8_form LEVEL(bytes) = {"int8 VNNI", copy_bytes, multiply_quads, IN_QUADS, .rows = ROWS};
static const int8_form depthwise_bytes = {"int8 VNNI", stack_four, depthwise_quads, IN_QUADS,
                                          .rows = INT8_DEPTHWISE_PIXELS};

void LEVEL(products)(int8_kernels *table)
{
    int8_prefer(table->matrix, &words);
    int8_prefer(table->matrix, &LEVEL(bytes));
    int8_prefer(table->depthwise, &depthwise_words);
    int8_prefer(table->depthwise, &depthwise_bytes);
}

#else

static void multiply_narrow(const int8_product *product)
{
    in_strips(product, NARROW_PAIRS, multiply_strip);
}

/* With so few pixels, the time goes into reading the weights. */
static const int8_form narrow = {"int8",           widen,     multiply_narrow, IN_PAIRS,
                                 .weight_size = 1, .rows = 1, .most_rows = 2};
static const int8_form bytes = {"int8 guarded", copy_bytes,   multiply_quads,
                                IN_QUADS,       .rows = ROWS, .guarded = true};

void LEVEL(products)(int8_kernels *table)
{
    int8_prefer(table->matrix, &words);
    int8_prefer(table->matrix, &bytes);
    int8_prefer(table->matrix, &narrow);
    int8_prefer(table->depthwise, &depthwise_words);
}

#endif
