/* The integer kernels for AVX2. They multiply with vpmaddwd: vpmaddubsw saturates. */
#include "kernels/int8/tables.h"

#include <immintrin.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 8")

enum {
    HALF = INT8_BLOCK / 2,
    DEPTHWISE_ROWS = 4,
    SWAP_MIDDLE = _MM_SHUFFLE(3, 1, 2, 0)
};

INLINE __m256i load(const void *from)
{
    return _mm256_loadu_si256((const __m256i *)from);
}

INLINE __m128i load_bytes(const void *from)
{
    return _mm_loadu_si128((const __m128i *)from);
}

INLINE __m128i load_levels(const uint8_t *from, uint8_t flip)
{
    return _mm_xor_si128(load_bytes(from), _mm_set1_epi8((char)flip));
}

/* A block has two halves. They are the first and last eight channels or, if `woven`, channels 0-3
 * with 8-11 and 4-7 with 12-15, which is how AVX2 packs and unpacks. */
INLINE __m256i load_half(const void *block, int half, bool woven)
{
    const __m128i *quarters = block;
    return woven ? _mm256_loadu2_m128i(quarters + 2 + half, quarters + half)
                 : load(quarters + 2 * half);
}

/* An int8_coding, spread over vectors. */
typedef struct encoder {
    __m256 ceiling; /* in steps from zero */
    __m256i zero;
    __m128i low, flip;
} encoder;

INLINE encoder encoder_of(int8_coding coding)
{
    return (encoder){_mm256_set1_ps((float)(coding.high - coding.zero)),
                     _mm256_set1_epi16(coding.zero), _mm_set1_epi8((char)coding.low),
                     _mm_set1_epi8((char)coding.flip)};
}

/* The steps must not be above the ceiling. */
INLINE __m128i encode_integers(const encoder *code, __m256i first, __m256i second, bool woven)
{
    __m256i levels = _mm256_adds_epi16(_mm256_packs_epi32(first, second), code->zero);
    __m128i bytes =
        _mm_packus_epi16(_mm256_castsi256_si128(levels), _mm256_extracti128_si256(levels, 1));
    if (!woven)
        bytes = _mm_shuffle_epi32(bytes, SWAP_MIDDLE);
    return _mm_xor_si128(_mm_max_epu8(bytes, code->low), code->flip);
}

/* A float too negative for an integer becomes the most negative one, which is as good. */
INLINE __m128i encode(const encoder *code, __m256 first, __m256 second, bool woven)
{
    return encode_integers(code, _mm256_cvtps_epi32(_mm256_min_ps(first, code->ceiling)),
                           _mm256_cvtps_epi32(_mm256_min_ps(second, code->ceiling)), woven);
}

static void widen(const uint8_t *x, int16_t *y, size_t count, int8_coding coding)
{
    size_t i = 0;
    for (; i + INT8_BLOCK <= count; i += INT8_BLOCK) {
        __m256i levels = _mm256_cvtepu8_epi16(load_levels(x + i, coding.flip));
        _mm256_storeu_si256((__m256i *)(y + i),
                            _mm256_sub_epi16(levels, _mm256_set1_epi16(coding.zero)));
    }
    int8_reference.widen(x + i, y + i, count - i, coding);
}

INLINE __m256 load_scaled(const float *from, float factor)
{
    __m256 x = _mm256_loadu_ps(from);
    return _mm256_and_ps(_mm256_mul_ps(x, _mm256_set1_ps(factor)), _mm256_cmp_ps(x, x, _CMP_ORD_Q));
}

static void quantise(const float *x, uint8_t *y, size_t count, float factor, int8_coding coding)
{
    const encoder code = encoder_of(coding);
    size_t i = 0;
    for (; i + INT8_BLOCK <= count; i += INT8_BLOCK)
        _mm_storeu_si128((__m128i *)(y + i), encode(&code, load_scaled(x + i, factor),
                                                    load_scaled(x + i + HALF, factor), false));
    int8_reference.quantise(x + i, y + i, count - i, factor, coding);
}

static __attribute__((noinline)) void store_some(uint8_t *y, __m128i bytes, size_t count)
{
    uint8_t block[INT8_BLOCK];
    _mm_storeu_si128((__m128i *)block, bytes);
    memcpy(y, block, count);
}

INLINE void store_rows(const int8_product *product, const encoder *code, size_t first, int rows,
                       __m256i sums[][2], bool woven)
{
    __m256 scales[2];
    UNROLL
    for (int half = 0; half < 2; half++)
        scales[half] = _mm256_castsi256_ps(load_half(product->channels->scales, half, woven));
    size_t columns = product->columns, y_row = product->y_row;
    uint8_t *y = product->y + first * y_row;
    __m128i bytes[INT8_ROWS];
    UNROLL
    for (int row = 0; row < rows; row++)
        bytes[row] = encode(code, _mm256_mul_ps(_mm256_cvtepi32_ps(sums[row][0]), scales[0]),
                            _mm256_mul_ps(_mm256_cvtepi32_ps(sums[row][1]), scales[1]), woven);
    UNROLL
    for (int row = 0; row < rows; row++) {
        if (__builtin_expect(columns == INT8_BLOCK, 1))
            _mm_storeu_si128((__m128i *)(y + row * y_row), bytes[row]);
        else if (__builtin_expect(columns == HALF, 1))
            _mm_storeu_si64(y + row * y_row, bytes[row]);
        else
            store_some(y + row * y_row, bytes[row], columns);
    }
}

/* Left to itself, the compiler moves the sums from register to register and spills some. */
INLINE __m256i add_products(__m256i sum, __m256i a, __m256i b)
{
    __m256i products;
    __asm__("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
            : "+x"(sum), "=&x"(products)
            : "x"(a), "x"(b));
    return sum;
}

INLINE void start_rows(const int8_product *product, size_t first, int rows, const int16_t *x[],
                       __m256i sums[][2], bool woven)
{
    UNROLL
    for (int row = 0; row < rows; row++) {
        x[row] = (const int16_t *)product->x + product->pixels[first + row];
        sums[row][0] = load_half(product->channels->bias, 0, woven);
        sums[row][1] = load_half(product->channels->bias, 1, woven);
    }
}

INLINE void multiply_rows(const int8_product *product, const encoder *code, size_t first, int rows,
                          bool narrow)
{
    const int16_t *x[INT8_ROWS];
    __m256i sums[INT8_ROWS][2];
    start_rows(product, first, rows, x, sums, false);
    const char *weights = product->weights;
    size_t half_bytes = narrow ? sizeof(__m128i) : sizeof(__m256i);
    for (size_t tap = 0; tap < product->tap_count; tap++) {
        size_t at = product->taps[tap], end = at + product->run;
        for (; at < end; at += 2, weights += 2 * half_bytes) {
            __m256i left = narrow ? _mm256_cvtepi8_epi16(load_bytes(weights)) : load(weights);
            __m256i right = narrow ? _mm256_cvtepi8_epi16(load_bytes(weights + half_bytes))
                                   : load(weights + half_bytes);
            UNROLL
            for (int row = 0; row < rows; row++) {
                float both; /* broadcasting a float takes no arithmetic unit */
                memcpy(&both, x[row] + at, sizeof both);
                __m256i pair = _mm256_castps_si256(_mm256_set1_ps(both));
                sums[row][0] = add_products(sums[row][0], pair, left);
                sums[row][1] = add_products(sums[row][1], pair, right);
            }
        }
    }
    store_rows(product, code, first, rows, sums, false);
}

static void multiply(const int8_product *product)
{
    const encoder code = encoder_of(product->coding);
    size_t done = 0, count = product->pixel_count;
    for (; done + INT8_ROWS <= count; done += INT8_ROWS)
        multiply_rows(product, &code, done, INT8_ROWS, false);
    for (; done + 2 <= count; done += 2)
        multiply_rows(product, &code, done, 2, false);
    if (done < count)
        multiply_rows(product, &code, done, 1, false);
}

static void multiply_narrow(const int8_product *product)
{
    const encoder code = encoder_of(product->coding);
    for (size_t pixel = 0; pixel < product->pixel_count; pixel++)
        multiply_rows(product, &code, pixel, 1, true);
}

INLINE void depthwise_rows(const int8_product *product, const encoder *code, size_t first, int rows)
{
    const int16_t *x[DEPTHWISE_ROWS];
    __m256i sums[DEPTHWISE_ROWS][2];
    start_rows(product, first, rows, x, sums, true);
    const int16_t *weights = product->weights;
    for (size_t tap = 0; tap < product->tap_count; tap += 2, weights += INT8_PAIR_WEIGHTS) {
        __m256i left = load_half(weights, 0, true), right = load_half(weights, 1, true);
        size_t even_at = product->taps[tap], odd_at = product->taps[tap + 1];
        UNROLL
        for (int row = 0; row < rows; row++) {
            __m256i even = load(x[row] + even_at), odd = load(x[row] + odd_at);
            sums[row][0] = add_products(sums[row][0], _mm256_unpacklo_epi16(even, odd), left);
            sums[row][1] = add_products(sums[row][1], _mm256_unpackhi_epi16(even, odd), right);
        }
    }
    store_rows(product, code, first, rows, sums, true);
}

static void depthwise(const int8_product *product)
{
    const encoder code = encoder_of(product->coding);
    size_t done = 0;
    for (; done + DEPTHWISE_ROWS <= product->pixel_count; done += DEPTHWISE_ROWS)
        depthwise_rows(product, &code, done, DEPTHWISE_ROWS);
    for (; done < product->pixel_count; done++)
        depthwise_rows(product, &code, done, 1);
}

/* For the eight levels at the bottom of `a` and `b`. */
INLINE __m256i add_half(const int8_sum *sum, __m128i a, __m128i b)
{
    __m256i first = _mm256_mullo_epi32(_mm256_cvtepu8_epi32(a), _mm256_set1_epi32(sum->factors[0]));
    __m256i second =
        _mm256_mullo_epi32(_mm256_cvtepu8_epi32(b), _mm256_set1_epi32(sum->factors[1]));
    __m256i total = _mm256_add_epi32(_mm256_add_epi32(first, second), _mm256_set1_epi32(sum->bias));
    return _mm256_min_epi32(_mm256_srav_epi32(total, _mm256_set1_epi32(sum->shift)),
                            _mm256_set1_epi32(sum->coding.high - sum->coding.zero));
}

static void add(const int8_sum *given, const uint8_t *a, const uint8_t *b, uint8_t *y, size_t count)
{
    const int8_sum sum = *given; /* which `y` cannot point into, so it stays in registers */
    const encoder code = encoder_of(sum.coding);
    size_t i = 0;
    for (; i + INT8_BLOCK <= count; i += INT8_BLOCK) {
        __m128i left = load_levels(a + i, sum.flips[0]), right = load_levels(b + i, sum.flips[1]);
        __m256i first = add_half(&sum, left, right);
        __m256i second = add_half(&sum, _mm_srli_si128(left, HALF), _mm_srli_si128(right, HALF));
        _mm_storeu_si128((__m128i *)(y + i), encode_integers(&code, first, second, false));
    }
    int8_reference.add(given, a + i, b + i, y + i, count - i);
}

static void window_max(const int8_window *area, uint8_t *y)
{
    size_t c = 0;
    for (; c + INT8_BLOCK <= area->channels; c += INT8_BLOCK) {
        __m128i largest = _mm_setzero_si128();
        for (size_t row = 0; row < area->height; row++) {
            const uint8_t *x = area->x + row * area->x_row + c;
            for (size_t column = 0; column < area->width; column++)
                largest =
                    _mm_max_epu8(largest, load_levels(x + column * area->channels, area->flip));
        }
        _mm_storeu_si128((__m128i *)(y + c),
                         _mm_xor_si128(largest, _mm_set1_epi8((char)area->flip)));
    }
    if (c < area->channels)
        int8_window_max_from(area, c, y);
}

const int8_kernels int8_avx2 = {"avx2", widen,     quantise, multiply,  multiply_narrow,
                                NULL,   depthwise, add,      window_max};
