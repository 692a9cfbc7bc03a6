/* MD5, as RFC 1321 defines it. */
#include "datasets/md5.h"

#include "datasets/digest.h"

#include <math.h>
#include <stdio.h>

enum {
    STEPS = 64,
};

static void add_block(uint32_t state[4], const uint32_t sines[STEPS], const uint8_t *block)
{
    /* For each of the four rounds. */
    static const int rotations[4][4] = {
        {7, 12, 17, 22}, {5, 9, 14, 20}, {4, 11, 16, 23}, {6, 10, 15, 21}};
    static const size_t first_word[4] = {0, 1, 5, 0}, word_stride[4] = {1, 5, 3, 7};
    uint32_t a = state[0], b = state[1], c = state[2], d = state[3];
    for (size_t step = 0; step < STEPS; step++) {
        size_t round = step / 16, word = (first_word[round] + word_stride[round] * step) % 16;
        uint32_t mixes[4] = {(b & c) | (~b & d), (d & b) | (~d & c), b ^ c ^ d, c ^ (b | ~d)};
        uint32_t sum = a + mixes[round] + sines[step] + load_u32(block + 4 * word);
        int rotation = rotations[round][step % 4];
        a = d;
        d = c;
        c = b;
        b += sum << rotation | sum >> (32 - rotation);
    }
    state[0] += a;
    state[1] += b;
    state[2] += c;
    state[3] += d;
}

void md5_text(bytes data, char text[MD5_TEXT_SIZE])
{
    uint32_t state[4] = {0x67452301, 0xefcdab89, 0x98badcfe, 0x10325476}, sines[STEPS];
    for (int step = 0; step < STEPS; step++)
        sines[step] = (uint32_t)(fabs(sin(step + 1)) * 0x1p32);
    for (size_t at = 0; data.size - at >= DIGEST_BLOCK; at += DIGEST_BLOCK)
        add_block(state, sines, data.data + at);
    digest_tail tail = digest_tail_of(data, false);
    for (size_t at = 0; at < tail.size; at += DIGEST_BLOCK)
        add_block(state, sines, tail.data + at);
    for (size_t i = 0; i < 4; i++)
        snprintf(text + 8 * i, 9, "%08x", (unsigned)__builtin_bswap32(state[i]));
}
