/* Keyed random streams and distributions. */
#include "base/random.h"

#include <math.h>

rng rng_keyed(uint64_t seed, random_purpose purpose, uint64_t major, uint64_t minor)
{
    rng stream = {seed};
    const uint64_t keys[] = {purpose, major, minor};
    for (int i = 0; i < 3; i++)
        stream.state = rng_next(&stream) ^ keys[i];
    stream.state = rng_next(&stream);
    return stream;
}

float rng_normal(rng *stream)
{
    /* Marsaglia's polar method. */
    for (;;) {
        float x = rng_uniform(stream, -1, 1), y = rng_uniform(stream, -1, 1);
        float square = x * x + y * y;
        if (square > 0 && square < 1)
            return x * sqrtf(-2 * logf(square) / square);
    }
}
