/* SHA-256, as FIPS 180-4 defines it. */
#include "datasets/sha256.h"

#include "datasets/digest.h"

#include <math.h>
#include <stdio.h>

enum {
    ROUNDS = 64,
    WORDS = 8,
};

static uint32_t rotate(uint32_t word, int by)
{
    return word >> by | word << (32 - by);
}

static uint32_t fraction_bits(double value)
{
    return (uint32_t)((value - floor(value)) * 0x1p32);
}

/* The constants are the fractions of the roots of the first primes. */
static void make_constants(uint32_t state[WORDS], uint32_t keys[ROUNDS])
{
    for (int number = 2, found = 0; found < ROUNDS; number++) {
        int divisor = 2;
        while (number % divisor)
            divisor++;
        if (divisor < number)
            continue;
        if (found < WORDS)
            state[found] = fraction_bits(sqrt(number));
        keys[found++] = fraction_bits(cbrt(number));
    }
}

static void add_block(uint32_t state[WORDS], const uint32_t keys[ROUNDS], const uint8_t *block)
{
    uint32_t words[ROUNDS];
    for (size_t i = 0; i < 16; i++)
        words[i] = __builtin_bswap32(load_u32(block + 4 * i));
    for (size_t i = 16; i < ROUNDS; i++) {
        uint32_t far = words[i - 15], near = words[i - 2];
        words[i] = words[i - 16] + (rotate(far, 7) ^ rotate(far, 18) ^ far >> 3) + words[i - 7] +
                   (rotate(near, 17) ^ rotate(near, 19) ^ near >> 10);
    }
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    uint32_t e = state[4], f = state[5], g = state[6], h = state[7];
    for (size_t i = 0; i < ROUNDS; i++) {
        uint32_t chosen = h + (rotate(e, 6) ^ rotate(e, 11) ^ rotate(e, 25)) +
                          ((e & f) ^ (~e & g)) + keys[i] + words[i];
        uint32_t majority =
            (rotate(a, 2) ^ rotate(a, 13) ^ rotate(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        h = g, g = f, f = e, e = d + chosen;
        d = c, c = b, b = a, a = chosen + majority;
    }
    const uint32_t result[WORDS] = {a, b, c, d, e, f, g, h};
    for (size_t i = 0; i < WORDS; i++)
        state[i] += result[i];
}

void sha256_text(bytes data, char text[SHA256_TEXT_SIZE])
{
    uint32_t state[WORDS], keys[ROUNDS];
    make_constants(state, keys);
    for (size_t at = 0; data.size - at >= DIGEST_BLOCK; at += DIGEST_BLOCK)
        add_block(state, keys, data.data + at);
    digest_tail tail = digest_tail_of(data, true);
    for (size_t at = 0; at < tail.size; at += DIGEST_BLOCK)
        add_block(state, keys, tail.data + at);
    for (size_t i = 0; i < WORDS; i++)
        snprintf(text + 8 * i, 9, "%08x", (unsigned)state[i]);
}
