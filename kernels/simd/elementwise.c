/* Vector loops over flat arrays. */
#include "kernels/simd/simd.h"

static void add(const float *a, const float *b, float *y, size_t count, limits clamp)
{
    vec_limits range = vec_limits_of(clamp);
    EACH_VECTOR(at, lanes, 0, count, {
        vec sum = vec_get(a + at, lanes) + vec_get_or(b, at, lanes, 0);
        vec_put(y + at, vec_clamp(sum, range), lanes);
    });
}

static void multiply(const float *a, const float *b, float *y, size_t count)
{
    EACH_VECTOR(at, lanes, 0, count,
                vec_put(y + at, vec_get(a + at, lanes) * vec_get(b + at, lanes), lanes));
}

static void clamp_gradient(const float *dy, const float *y, float *dx, size_t count, limits clamp)
{
    vec_limits range = vec_limits_of(clamp);
    EACH_VECTOR(at, lanes, 0, count, {
        vec gradient = vec_where_inside(vec_get(y + at, lanes), range, vec_get(dy + at, lanes));
        vec_put(dx + at, gradient, lanes);
    });
}

/* e^x = 2^n e^r with |r| <= ln(2) / 2, where Taylor's series to r^6 is good to 2e-7. Gives 0 below
 * -87, and saturates above 88. */
INLINE vec vec_exp(vec x)
{
    const vec_limits range = vec_limits_of((limits){-87, 88});
    /* Adding this leaves n plus the exponent's bias in the lowest bits. */
    const vec magic = vec_splat(0x1.8p23F + 127);
    vec inside = vec_clamp(x, range);
    vec shifted = vec_fma(inside, vec_splat(1.44269504F), magic), n = shifted - magic;
    vec r = vec_fma(n, vec_splat(-0.693145752F), inside); /* ln 2 in two parts */
    r = vec_fma(n, vec_splat(-1.42860677e-6F), r);
    static const float series[] = {1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F, 1, 1};
    vec sum = vec_splat(1.0F / 720);
    UNROLL
    for (int i = 0; i < 6; i++)
        sum = vec_fma(sum, r, vec_splat(series[i]));
    return vec_if_greater(range.low, x, vec_zero(), sum * vec_bits_to_exponent(shifted));
}

static void sigmoid(const float *x, float *y, size_t count)
{
    vec one = vec_splat(1);
    EACH_VECTOR(at, lanes, 0, count,
                vec_put(y + at, vec_divide(one, one + vec_exp(-vec_get(x + at, lanes))), lanes));
}

static void softmax(const float *x, float *y, size_t count)
{
    float largest = -INFINITY;
    for (size_t i = 0; i < count; i++)
        largest = x[i] > largest ? x[i] : largest;
    EACH_VECTOR(at, lanes, 0, count,
                vec_put(y + at, vec_exp(vec_get(x + at, lanes) - vec_splat(largest)), lanes));
    double total = 0;
    for (size_t i = 0; i < count; i++)
        total += y[i];
    vec divisor = vec_splat((float)total);
    EACH_VECTOR(at, lanes, 0, count,
                vec_put(y + at, vec_divide(vec_get(y + at, lanes), divisor), lanes));
}

INLINE void update_all(update_rule rule, bool adam, const float *gradient, float *weights,
                       float *first, float *second, size_t count)
{
    EACH_VECTOR(at, lanes, 0, count, {
        vec g = vec_get(gradient + at, lanes);
        vec step = vec_fma(vec_splat(rule.beta1), vec_get(first + at, lanes),
                           adam ? vec_splat(1 - rule.beta1) * g : g);
        vec_put(first + at, step, lanes);
        if (adam) {
            vec square = vec_fma(vec_splat(rule.beta2), vec_get(second + at, lanes),
                                 vec_splat(1 - rule.beta2) * g * g);
            vec_put(second + at, square, lanes);
            step = vec_divide(step, vec_sqrt(square) + vec_splat(rule.epsilon));
        }
        vec kept = vec_splat(rule.keep) * vec_get(weights + at, lanes);
        vec_put(weights + at, vec_fma(vec_splat(-rule.rate), step, kept), lanes);
    });
}

static void update(const update_rule *rule, const float *gradient, float *weights, float *first,
                   float *second, size_t count)
{
    if (rule->adam)
        update_all(*rule, true, gradient, weights, first, second, count);
    else
        update_all(*rule, false, gradient, weights, first, second, count);
}

void SIMD_NAME(fill_elementwise)(kernel_table *table)
{
    table->add = add;
    table->multiply = multiply;
    table->clamp_gradient = FOR_TRAINING(clamp_gradient);
    table->sigmoid = sigmoid;
    table->softmax = softmax;
    table->update = FOR_TRAINING(update);
}
