/* The float layers on random shapes, on every back end, against float64. */
#include "ops/layers/winograd.h"
#include "tests/kernels/backends.h"
#include "tests/ops/layers/exact.h"
#include "tests/support/support.h"

#include <stdlib.h>

static rng stream;

static int pick(int low, int high)
{
    return low + (int)rng_below(&stream, (uint32_t)(high - low + 1));
}

/* Half of them fill whole vectors. */
static int pick_channels(int most)
{
    return pick(0, 1) ? 8 * pick(1, most / 8) : pick(1, most);
}

static rig_request random_request(op_kind kind, int trial)
{
    stream = rng_keyed((uint64_t)trial, RANDOM_TRIAL, kind, 0);
    rig_request request = {.op = kind, .seed = (uint64_t)trial};
    request.fused = (unsigned)pick(0, 7);
    request.clamp = (limits){0, pick(0, 1) ? INFINITY : 1.5F};
    request.valid_pool = pick(0, 1);
    request.training = pick(0, 2);
    request.needs_input_gradient = request.training;
    request.compute = (compute){.kernels = test_backend((size_t)trial), .threads = pick(1, 5)};
    request.compute.cpu.first_cache_bytes = (size_t)pick(0, 5) << 14;
    request.compute.cpu.second_cache_bytes = (size_t)pick(0, 8) << 17;
    request.compute.cpu.uneven = pick(0, 1);
    return request;
}

static void pick_window(rig_request *request, int taps[2], bool plain)
{
    window *settings = &request->attributes.window;
    settings->padding = pick(PADDING_VALID, PADDING_EXPLICIT);
    request->shapes[0] = SHAPE(pick(1, 5), 0, 0, 0);
    for (int axis = 0; axis < 2; axis++) {
        settings->size[axis] = taps[axis];
        settings->stride[axis] = plain ? 1 : pick(1, 3);
        settings->dilation[axis] = plain || pick(0, 3) ? 1 : 2;
        settings->before[axis] = pick(0, taps[axis] - 1);
        settings->after[axis] = pick(0, taps[axis] - 1);
        int reach = (taps[axis] - 1) * settings->dilation[axis] + 1;
        request->shapes[0].dims[1 + axis] =
            pick(settings->padding == PADDING_SAME ? 1 : reach, reach + 14);
    }
}

static void set_filter(rig_request *request, const int taps[2], int in, int out, int groups)
{
    bool depthwise = request->op == OP_DEPTHWISE;
    request->shapes[0].dims[3] = (int64_t)in * groups;
    request->shapes[1] = depthwise ? SHAPE(taps[0], taps[1], groups, out)
                                   : SHAPE(taps[0], taps[1], in, (int64_t)out * groups);
    request->shapes[2] = SHAPE((int64_t)out * groups);
    request->input_count = pick(2, 3);
}

/* `algorithm` is what the op's report must contain on a back end that has it. */
static void check(const rig_request *request, const char *algorithm)
{
    rig bench;
    ASSERT_OK(rig_start(&bench, request, &test_error));
    if (algorithm && request->compute.kernels->panel)
        ck_assert_ptr_nonnull(strstr(bench.plan.algorithm, algorithm));
    check_against_exact(&bench);
    rig_free(&bench);
}

START_TEST(im2col_takes_any_window)
{
    rig_request request = random_request(OP_CONV, _i);
    request.compute.convolution = CONV_IM2COL;
    bool pointwise = pick(0, 4) == 0;
    int taps[2] = {pointwise ? 1 : pick(1, 5), pointwise ? 1 : pick(1, 5)};
    pick_window(&request, taps, pointwise);
    int in = pick_channels(24), out = pick_channels(48);
    set_filter(&request, taps, in, out, pick(0, 3) ? 1 : 3);
    check(&request, pointwise ? "pointwise" : NULL);
}
END_TEST

START_TEST(winograd_takes_any_size)
{
    rig_request request = random_request(OP_CONV, _i);
    request.compute.convolution = CONV_WINOGRAD;
    int side = pick(0, 2) ? 3 : 5, taps[2] = {side, side};
    pick_window(&request, taps, true);
    bool wide = pick(0, 5) == 0; /* many blocks of tiles, or else many channels */
    request.shapes[0].dims[2] *= wide ? 9 : 1;
    int in = pick_channels(wide ? 8 : 40), out = pick_channels(wide ? 16 : 72);
    set_filter(&request, taps, in, out, 1);
    check(&request, "winograd");
}
END_TEST

START_TEST(direct_takes_first_layers)
{
    rig_request request = random_request(OP_CONV, _i);
    request.compute.convolution = CONV_DIRECT;
    request.needs_input_gradient = false;
    int taps[2] = {pick(1, 7), pick(1, 7)};
    pick_window(&request, taps, pick(0, 1));
    request.attributes.window.dilation[0] = request.attributes.window.dilation[1] = 1;
    request.shapes[0].dims[1] *= pick(1, 3);
    int in = pick(1, 4), out = pick_channels(48);
    set_filter(&request, taps, in, out, 1);
    check(&request, "direct");
}
END_TEST

START_TEST(depthwise_takes_any_window)
{
    rig_request request = random_request(OP_DEPTHWISE, _i);
    bool usual = pick(0, 1);
    int taps[2] = {usual ? 3 : pick(1, 5), usual ? 3 : pick(1, 5)};
    pick_window(&request, taps, false);
    int multiplier = request.training || pick(0, 2) ? 1 : pick(2, 8), channels = pick_channels(48);
    set_filter(&request, taps, 1, multiplier, channels);
    check(&request, NULL);
}
END_TEST

/* Runs both passes, on the rig's threads or on the caller alone. */
static void run_step(rig *bench, const rig_request *request, bool alone)
{
    ASSERT_OK(rig_start(bench, request, &test_error));
    if (alone) {
        pool_free(bench->call.workers);
        bench->call.workers = NULL;
    }
    rig_forward(bench);
    rig_backward(bench);
}

static bool same_gradient(const rig *one, const rig *other, int input)
{
    size_t size = tensor_bytes(&one->tensors[input]);
    return memcmp(one->gradients[input], other->gradients[input], size) == 0;
}

static size_t winograd_tasks(const rig *bench)
{
    geometry sizes = geometry_of(&bench->site);
    conv_estimate chosen = winograd_estimate(&bench->site, &sizes);
    winograd_plan plan = winograd_arrange(&bench->site, &sizes, &chosen);
    return plan.parts * plan.slices;
}

START_TEST(unequal_cores_get_more_parts_and_the_bits_repeat)
{
    static const struct {
        conv_choice algorithm;
        int taps;
    } kinds[] = {{CONV_IM2COL, 1}, {CONV_IM2COL, 3}, {CONV_WINOGRAD, 3}};
    int side = kinds[_i % 3].taps;
    rig_request request = {
        .op = OP_CONV,
        .attributes.window = {.stride = {1, 1}, .dilation = {1, 1}, .padding = PADDING_SAME},
        .shapes = {SHAPE(12, 12, 12, 8), SHAPE(side, side, 8, 16), SHAPE(16)},
        .input_count = 3,
        .training = true,
        .needs_input_gradient = true,
        .compute = {test_backend((size_t)_i / 3), .threads = 3, kinds[_i % 3].algorithm}};
    rig equal, threaded, alone;
    run_step(&equal, &request, false);
    request.compute.cpu.uneven = true;
    run_step(&threaded, &request, false);
    run_step(&alone, &request, true);
    if (strstr(threaded.plan.algorithm, "winograd")) {
        ck_assert_uint_eq(winograd_tasks(&equal), 3);
        ck_assert_uint_ge(winograd_tasks(&threaded), 6);
    } else { /* each part has sums of its own */
        ck_assert_uint_gt(threaded.plan.scratch_bytes, equal.plan.scratch_bytes);
    }
    for (int input = 0; input < request.input_count; input++)
        ck_assert(same_gradient(&threaded, &alone, input));
    check_against_exact(&threaded);
    rig_free(&equal);
    rig_free(&threaded);
    rig_free(&alone);
}
END_TEST

START_TEST(many_threads_on_few_tiles_work_in_stages)
{
    rig_request request = random_request(OP_CONV, _i);
    int in = pick(96, 130), out = pick(96, 130);
    request.attributes.window =
        (window){.stride = {1, 1}, .dilation = {1, 1}, .padding = PADDING_SAME};
    request.shapes[0] = SHAPE(pick(8, 9), pick(5, 7), pick(5, 7), in);
    request.shapes[1] = SHAPE(3, 3, in, out);
    request.shapes[2] = SHAPE(out);
    request.input_count = 3;
    request.fused = _i % 2 ? FUSE_CLAMP | FUSE_POOL : FUSE_CLAMP;
    request.training = request.needs_input_gradient = true;
    request.compute.threads = 32;
    request.compute.cpu.uneven = false;
    request.compute.convolution = CONV_WINOGRAD;
    rig threaded, alone;
    run_step(&threaded, &request, false);
    run_step(&alone, &request, true);
    ck_assert_msg(!request.compute.kernels->panel || strstr(threaded.plan.algorithm, "staged"),
                  "%s", threaded.plan.algorithm);
    for (int input = 0; input < request.input_count; input++)
        ck_assert(same_gradient(&threaded, &alone, input));
    check_against_exact(&threaded);
    rig_free(&threaded);
    rig_free(&alone);
}
END_TEST

START_TEST(dense_takes_any_size)
{
    rig_request request = random_request(OP_DENSE, _i);
    int in = pick(1, 400), out = pick(0, 3) ? pick(1, 120) : pick(500, 1100);
    request.shapes[0] = SHAPE(pick(0, 2) ? pick(1, 35) : 1, in);
    request.shapes[1] = SHAPE(in, out);
    request.shapes[2] = SHAPE(out);
    request.input_count = pick(2, 3);
    check(&request, NULL);
}
END_TEST

START_TEST(dense_updates_its_own_weights)
{
    enum {
        IN = 75,
        OUT = 300,
        WEIGHTS = IN * OUT
    };
    rig_request request = random_request(OP_DENSE, _i);
    request.training = request.needs_input_gradient = true;
    request.shapes[0] = SHAPE(9, IN);
    request.shapes[1] = SHAPE(IN, OUT);
    request.input_count = 2;
    rig apart, within;
    ASSERT_OK(rig_start(&apart, &request, &test_error) &&
              rig_start(&within, &request, &test_error));
    update_rule rule = {_i % 2, 0.1F, 0.99F, 0.9F, 0.999F, 0.01F};
    float *moments = test_memory(4, WEIGHTS * sizeof(float));
    rig_forward(&apart);
    rig_backward(&apart);
    kernels_reference()->update(&rule, apart.gradients[1], apart.inputs[1], moments,
                                moments + WEIGHTS, WEIGHTS);

    moments += (size_t)2 * WEIGHTS;
    within.call.update = &(weight_update){rule, within.inputs[1], moments, moments + WEIGHTS};
    within.gradients[1] = NULL;
    rig_forward(&within);
    rig_backward(&within);
    ck_assert_double_lt(test_relative_error(within.inputs[1], apart.inputs[1], WEIGHTS), 1e-5);
    ck_assert_mem_eq(within.gradients[0], apart.gradients[0], sizeof(float) * 9 * IN);
    rig_free(&apart);
    rig_free(&within);
}
END_TEST

START_TEST(pools_take_any_window)
{
    rig_request request = random_request(_i / 7 % 2 ? OP_MAX_POOL : OP_AVERAGE_POOL, _i);
    bool halves = pick(0, 1);
    int taps[2] = {halves ? 2 : pick(1, 4), halves ? 2 : pick(1, 4)};
    pick_window(&request, taps, false);
    if (halves)
        request.attributes.window.stride[0] = request.attributes.window.stride[1] = 2;
    request.shapes[0].dims[3] = pick_channels(40);
    request.input_count = 1;
    check(&request, NULL);
}
END_TEST

START_TEST(batch_norm_takes_any_size)
{
    rig_request request = random_request(OP_BATCH_NORM, _i);
    int channels = pick_channels(48), height = pick(1, 25), width = pick(2, 25);
    request.shapes[0] = pick(0, 5) ? SHAPE(3, height, width, channels) : SHAPE(width + 2, channels);
    for (int i = 1; i < 5; i++)
        request.shapes[i] = SHAPE(channels);
    request.input_count = 5;
    request.attributes.alpha = request.training ? 1e-3F : 1.5F; /* random variances reach -1 */
    check(&request, NULL);
}
END_TEST

START_TEST(batch_norm_tracks_the_statistics)
{
    rig_request request = random_request(OP_BATCH_NORM, 1);
    request.training = true;
    request.fused = 0;
    request.input_count = 5;
    for (int i = 0; i < 5; i++)
        request.shapes[i] = i ? SHAPE(1) : SHAPE(3, 1);
    rig bench;
    ASSERT_OK(rig_start(&bench, &request, &test_error));
    memcpy(bench.inputs[0], (float[]){9998, 10000, 10002}, 3 * sizeof(float));
    for (int step = 0; step < 200; step++)
        rig_forward(&bench);
    ck_assert_float_eq_tol(bench.inputs[3][0], 10000, 0.1F);
    ck_assert_float_eq_tol(bench.inputs[4][0], 4, 1e-3F);
    rig_free(&bench);
}
END_TEST

START_TEST(dropout_keeps_its_share_and_repeats_its_mask)
{
    enum {
        COUNT = 40000
    };
    rig_request request = random_request(OP_DROPOUT, 1);
    request.training = request.needs_input_gradient = true;
    request.shapes[0] = SHAPE(4, COUNT / 4);
    request.input_count = 1;
    request.attributes.alpha = 0.75F;
    rig bench;
    ASSERT_OK(rig_start(&bench, &request, &test_error));
    const float *y = rig_forward(&bench);
    rig_backward(&bench);
    bench.call.step++;
    int kept = 0, kept_twice = 0, wrong = 0;
    for (int i = 0; i < COUNT; i++) {
        float factor = y[i] != 0 ? 4 : 0;
        kept += y[i] != 0;
        wrong += y[i] != factor * bench.inputs[0][i] ||
                 bench.gradients[0][i] != factor * bench.output_gradient[i];
    }
    rig_forward(&bench);
    for (int i = 0; i < COUNT; i++)
        kept_twice += y[i] != 0 && bench.gradients[0][i] != 0;
    ck_assert_int_eq(wrong, 0);
    ck_assert_double_eq_tol(kept, COUNT / 4.0, 400);
    ck_assert_double_eq_tol(kept_twice, COUNT / 16.0, 200);
    rig_free(&bench);
}
END_TEST

START_TEST(windows_follow_tensorflow_and_refuse_nonsense)
{
    rig_request request = random_request(OP_CONV, 0);
    request.attributes.window =
        (window){.stride = {2, 2}, .dilation = {1, 1}, .padding = PADDING_SAME};
    request.shapes[0] = SHAPE(1, 8, 7, 2);
    request.shapes[1] = SHAPE(3, 3, 2, 4);
    request.input_count = 2;
    rig bench;
    ASSERT_OK(rig_start(&bench, &request, &test_error));
    geometry sizes = geometry_of(&bench.site);
    ck_assert(sizes.down.out == 4 && sizes.down.before == 0);
    ck_assert(sizes.along.out == 4 && sizes.along.before == 1);
    rig_free(&bench);

    request.shapes[1] = SHAPE(3, 3, 3, 4);
    ASSERT_FAILS(rig_start(&bench, &request, &test_error), "does not suit the input");
    rig_free(&bench);
    request.shapes[1] = SHAPE(9, 3, 2, 4);
    request.attributes.window.padding = PADDING_VALID;
    ASSERT_FAILS(rig_start(&bench, &request, &test_error), "does not fit");
    rig_free(&bench);
    request.attributes.window.stride[0] = 0;
    ASSERT_FAILS(rig_start(&bench, &request, &test_error), "stride (0)");
    rig_free(&bench);
}
END_TEST

void test_cases(TCase *cases)
{
    int unit = (int)test_backend_count() * (getenv("CNN_FEW_TRIALS") ? 1 : 5);
    tcase_add_loop_test(cases, im2col_takes_any_window, 0, 6 * unit);
    tcase_add_loop_test(cases, winograd_takes_any_size, 0, 10 * unit);
    tcase_add_loop_test(cases, direct_takes_first_layers, 0, 6 * unit);
    tcase_add_loop_test(cases, depthwise_takes_any_window, 0, 6 * unit);
    tcase_add_loop_test(cases, unequal_cores_get_more_parts_and_the_bits_repeat, 0,
                        3 * (int)test_backend_count());
    tcase_add_loop_test(cases, many_threads_on_few_tiles_work_in_stages, 0, 8);
    tcase_add_loop_test(cases, dense_takes_any_size, 0, 3 * unit);
    tcase_add_loop_test(cases, dense_updates_its_own_weights, 0, unit);
    tcase_add_loop_test(cases, pools_take_any_window, 0, 5 * unit);
    tcase_add_loop_test(cases, batch_norm_takes_any_size, 0, 5 * unit);
    tcase_add_test(cases, batch_norm_tracks_the_statistics);
    tcase_add_test(cases, dropout_keeps_its_share_and_repeats_its_mask);
    tcase_add_test(cases, windows_follow_tensorflow_and_refuse_nonsense);
}
