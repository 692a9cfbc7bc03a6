/* Arithmetic on sizes. */
#ifndef BASE_SIZE_H
#define BASE_SIZE_H

#include <stdbool.h>
#include <stddef.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

/* Points `item` at each element in turn. An empty array may be NULL, to which C does not allow
 * adding even zero. The array must not move during the loop. */
/* NOLINTBEGIN(bugprone-macro-parentheses): a type cannot stand in parentheses */
#define FOR_EACH(type, item, array, count)                                                         \
    for (type *item = (array); (count) > 0 && item < (array) + (count); item++)
/* NOLINTEND(bugprone-macro-parentheses) */

/* False on overflow. */
static inline bool size_multiply(size_t a, size_t b, size_t *product)
{
    return !__builtin_mul_overflow(a, b, product);
}

static inline size_t divide_up(size_t value, size_t divisor)
{
    return value / divisor + (value % divisor != 0);
}

static inline size_t round_up(size_t value, size_t unit)
{
    return divide_up(value, unit) * unit;
}

typedef struct span {
    size_t begin, end;
} span;

/* Share `part` of `count` items that are dealt out evenly, in whole units, to `parts` takers. */
static inline span span_shard(size_t count, size_t unit, size_t part, size_t parts)
{
    unsigned long long units = divide_up(count, unit);
    size_t begin = (size_t)(units * part / parts) * unit;
    size_t end = (size_t)(units * (part + 1) / parts) * unit;
    return (span){MIN(begin, count), MIN(end, count)};
}

#endif
