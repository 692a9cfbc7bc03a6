/* Random numbers that are a function of their keys, so that no result depends on which thread
 * drew them or on where a run was resumed. The generator is SplitMix64. */
#ifndef BASE_RANDOM_H
#define BASE_RANDOM_H

#include <stdint.h>

typedef struct rng {
    uint64_t state;
} rng;

/* Keeps the streams of one seed apart. Append only: the numbers decide every trained model. */
typedef enum random_purpose {
    RANDOM_WEIGHTS,
    RANDOM_DROPOUT,
    RANDOM_SHUFFLE,
    RANDOM_AUGMENT,
    RANDOM_SPLIT,
    RANDOM_TRIAL, /* made-up inputs for checks, benchmarks and tests */
} random_purpose;

/* `major` and `minor` are, for instance, the step and the sample. */
rng rng_keyed(uint64_t seed, random_purpose purpose, uint64_t major, uint64_t minor);

static inline uint64_t random_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

static inline uint64_t rng_next(rng *stream)
{
    return random_mix(stream->state += 0x9e3779b97f4a7c15U);
}

/* From 0 up to but not including `bound`. */
static inline uint32_t rng_below(rng *stream, uint32_t bound)
{
    return (uint32_t)(((rng_next(stream) >> 32) * bound) >> 32);
}

/* From `low` up to `high`. */
static inline float rng_uniform(rng *stream, float low, float high)
{
    return low + (high - low) * ((float)(rng_next(stream) >> 40) * 0x1p-24F);
}

/* Mean 0, standard deviation 1. */
float rng_normal(rng *stream);

#endif
