/* Each backward pass against finite differences of its forward pass. */
#include "ops/op.h"
#include "tests/ops/draft.h"

#include <math.h>

enum {
    PROBES = 40
};

/* The last node of a draft, prepared for training, with memory for one call. */
typedef struct harness {
    const op *kind;
    op_site site;
    op_call call;
    const tensor *tensors[DRAFT_INPUTS];
    const void *inputs[DRAFT_INPUTS];
    float *gradients[DRAFT_INPUTS]; /* of the inputs that are not constant */
    const float *loss_weights;
    size_t count;
} harness;

static void set_up(harness *rig, draft *work, bool clamped)
{
    graph *model = work->model;
    const node *item = &model->nodes[model->node_count - 1];
    tensor *output = &model->tensors[item->output];
    *rig = (harness){op_of(item->op),
                     {item, rig->tensors, item->input_count, output, .training = true,
                      .needs_input_gradient = true}};
    for (int k = 0, fed = 0; k < item->input_count; k++) {
        const tensor *input = rig->tensors[k] = &model->tensors[item->inputs[k]];
        rig->inputs[k] = input->data ? input->data : work->values[fed++];
        /* Not zeros: a gradient has to be set, not added to. */
        if (!input->data)
            rig->gradients[k] = test_random_floats(&work->stream, shape_elements(&input->shape));
    }
    ASSERT_OK(rig->kind->infer(&rig->site, output, &test_error));
    ASSERT_OK(compute_select(&rig->site.compute, NULL, NULL, 0, &test_error));
    if (clamped) {
        ck_assert(rig->kind->fusions(&rig->site) & FUSE_CLAMP);
        rig->site.fused = FUSE_CLAMP;
        rig->site.high = 1;
    }
    op_plan decided = {0};
    ASSERT_OK(rig->kind->prepare(&rig->site, &decided, &model->memory, &test_error));
    rig->count = shape_elements(&output->shape);
    rig->loss_weights = test_random_floats(&work->stream, rig->count);
    rig->call = (op_call){&rig->site,
                          decided.state,
                          rig->inputs,
                          test_memory(rig->count, sizeof(float)),
                          test_memory(decided.scratch_bytes, 1),
                          .input_gradients = rig->gradients};
    rig->kind->forward(&rig->call);

    /* What the op did not ask to keep is gone by the time of the backward pass. */
    op_call back = rig->call;
    const void *kept[DRAFT_INPUTS] = {0};
    for (int k = 0; k < item->input_count; k++)
        kept[k] = decided.keeps_input || !rig->gradients[k] ? rig->inputs[k] : NULL;
    back.inputs = kept;
    back.output = decided.keeps_output ? back.output : NULL;
    back.output_gradient = memcpy(test_memory(rig->count, sizeof(float)), rig->loss_weights,
                                  rig->count * sizeof(float));
    ASSERT_OK(back.workers = pool_new(DRAFT_THREADS, &test_error));
    rig->kind->backward(&back);
    pool_free(back.workers);
}

static double loss_with(const harness *rig, float *element, float value)
{
    float before = *element;
    *element = value;
    rig->kind->forward(&rig->call);
    *element = before;
    double sum = 0;
    for (size_t i = 0; i < rig->count; i++)
        sum += (double)rig->loss_weights[i] * ((const float *)rig->call.output)[i];
    return sum;
}

static void check_input(const harness *rig, int input, rng *stream)
{
    const float step = 1.0F / 128, tolerance = 3e-3F;
    int smooth = 0;
    for (int probe = 0; probe < PROBES; probe++) {
        size_t i = rng_below(stream, (uint32_t)shape_elements(&rig->tensors[input]->shape));
        float *x = (float *)rig->inputs[input] + i;
        double here = loss_with(rig, x, *x);
        double right = (loss_with(rig, x, *x + step) - here) / step;
        double left = (here - loss_with(rig, x, *x - step)) / step;
        if (fabs(right - left) > 2 * tolerance)
            continue; /* a kink */
        smooth++;
        ck_assert_double_eq_tol(rig->gradients[input][i], (left + right) / 2, tolerance);
    }
    ck_assert_int_gt(smooth, PROBES / 2);
}

static void check_gradients(draft *work, bool clamped)
{
    harness rig;
    set_up(&rig, work, clamped);
    for (int k = 0; k < rig.site.input_count; k++)
        if (rig.gradients[k])
            check_input(&rig, k, &work->stream);
    graph_free(work->model);
}

static int variable(draft *work, shape form)
{
    return draft_input(work, DTYPE_F32, form, NULL);
}

/* More than one task's worth. */
#define IMAGES SHAPE(2, 23, 19, 21)

START_TEST(activations)
{
    draft work = draft_start(1);
    int x = variable(&work, IMAGES);
    for (size_t i = 0; i < shape_elements(&IMAGES); i++)
        ((float *)work.values[0])[i] *= 8;
    NODE_WITH(&work, _i, WITH(.alpha = 0.2F), x);
    check_gradients(&work, false);
}
END_TEST

START_TEST(arithmetic)
{
    const shape others[] = {IMAGES, SHAPE(21), SHAPE(2, 1, 1, 21), SHAPE(19, 1), {0}};
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        for (int constant = 0; constant < 2; constant++) {
            draft work = draft_start(i);
            int x = variable(&work, IMAGES);
            int other =
                constant ? draft_uniform(&work, others[i], -2, 2) : variable(&work, others[i]);
            NODE(&work, _i, x, other);
            check_gradients(&work, false);
        }
    }
}
END_TEST

START_TEST(clamped_sum)
{
    draft work = draft_start(2);
    int a = variable(&work, IMAGES), b = variable(&work, IMAGES);
    NODE(&work, OP_ADD, a, b);
    check_gradients(&work, true);
}
END_TEST

START_TEST(reductions)
{
    const int32_t axes[][2] = {{1, 2}, {0, 2}, {3, 3}};
    for (size_t i = 0; i < COUNT_OF(axes); i++) {
        draft work = draft_start(i);
        int x = variable(&work, SHAPE(2, 3, 4, 5));
        NODE(&work, _i, x, draft_constant(&work, DTYPE_I32, SHAPE(2), axes[i]));
        check_gradients(&work, false);
    }
}
END_TEST

START_TEST(padding_and_transposing)
{
    draft work = draft_start(3);
    int x = variable(&work, IMAGES);
    NODE(&work, OP_PAD, x, INTEGERS(&work, 0, 0, 1, 2, 3, 0, 0, 1));
    check_gradients(&work, false);
    work = draft_start(4);
    x = variable(&work, IMAGES);
    NODE(&work, OP_TRANSPOSE, x, INTEGERS(&work, 0, 3, 1, 2));
    check_gradients(&work, false);
}
END_TEST

START_TEST(joining)
{
    draft work = draft_start(5);
    int a = variable(&work, IMAGES);
    int b = variable(&work, _i == OP_PACK ? IMAGES : SHAPE(2, 23, 19, 4));
    NODE_WITH(&work, _i, WITH(.axis = 3), a, draft_uniform(&work, IMAGES, 0, 1), b);
    check_gradients(&work, false);
}
END_TEST

void test_cases(TCase *cases)
{
    tcase_add_loop_test(cases, activations, OP_RELU, OP_HARD_SWISH + 1);
    tcase_add_loop_test(cases, arithmetic, OP_ADD, OP_MULTIPLY + 1);
    tcase_add_test(cases, clamped_sum);
    tcase_add_loop_test(cases, reductions, OP_MEAN, OP_SUM + 1);
    tcase_add_test(cases, padding_and_transposing);
    tcase_add_loop_test(cases, joining, OP_CONCAT, OP_PACK + 1);
}
