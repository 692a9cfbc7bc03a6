/* Finds the boundary between a classifier's frozen layers and its trained ones. */
#include "train/transfer/stages.h"

#include "base/size.h"
#include "runtime/infer.h"

static bool is_convolution(op_kind op)
{
    return op == OP_CONV || op == OP_DEPTHWISE;
}

static bool has_weights(op_kind op)
{
    return is_convolution(op) || op == OP_DENSE;
}

static int64_t pixels_of(const tensor *item)
{
    return item->shape.rank == 4 ? item->shape.dims[1] * item->shape.dims[2] : 1;
}

/* For each node, the one computed tensor that is alive before it, or NO_TENSOR if there are more.
 */
static int *find_crossings(const graph *model, region *memory, int *first_tap, cnn_error *error)
{
    int *last_reader = region_new(memory, (size_t)model->tensor_count, sizeof(int), error);
    int *crossings = region_new(memory, (size_t)model->node_count, sizeof(int), error);
    if (!last_reader || !crossings)
        return NULL;
    for (int i = 0; i < model->node_count; i++)
        for (int k = 0; k < model->nodes[i].input_count; k++)
            last_reader[model->nodes[i].inputs[k]] = i;
    int newest = model->inputs[0], others_last_until = -1;
    for (int i = 0; i < model->node_count; i++) {
        crossings[i] = others_last_until < i ? newest : NO_TENSOR;
        const node *item = &model->nodes[i];
        if (item->op == OP_MEAN && model->nodes[last_reader[item->output]].op == OP_CONCAT) {
            *first_tap = MIN(*first_tap, i);
            continue;
        }
        others_last_until = MAX(others_last_until, last_reader[newest]);
        newest = model->nodes[i].output;
    }
    return crossings;
}

/* The last stage starts with the layer that brings the picture down to the smallest size at which
 * anything is convolved. A pool that does this stays frozen, since it has nothing to learn. */
static int last_stage_start(const graph *model, const tensor *tensors, const int *crossings,
                            int head)
{
    int64_t smallest = 0;
    for (int i = 0; i < head; i++)
        if (is_convolution(model->nodes[i].op) && pixels_of(&tensors[model->nodes[i].output]) > 1)
            smallest = pixels_of(&tensors[model->nodes[i].output]);
    int start = 0;
    for (int i = 0; smallest && i < head; i++)
        if (crossings[i] != NO_TENSOR && pixels_of(&tensors[crossings[i]]) > smallest)
            start = i;
    while (start < head && !has_weights(model->nodes[start].op) &&
           crossings[start + 1] != NO_TENSOR)
        start++;
    return start;
}

int boundary_last_dense(const graph *model)
{
    int head = model->node_count - 1;
    while (head > 0 && model->nodes[head].op != OP_DENSE)
        head--;
    return head;
}

bool boundary_find(const graph *model, freeze_kind freeze, boundary *found, cnn_error *error)
{
    const preprocessing *steps = &model->preprocessing;
    feed picture = {model->inputs[0], SHAPE(1, steps->height, steps->width, steps->channels)};
    region memory = {0};
    const tensor *tensors =
        infer_tensors(model, &(plan_request){&picture, NULL, 1}, &memory, error);
    int first_tap = model->node_count;
    const int *crossings = tensors ? find_crossings(model, &memory, &first_tap, error) : NULL;
    int head = boundary_last_dense(model);
    bool ok =
        crossings && ((head >= 0 && crossings[head] != NO_TENSOR) || freeze == FREEZE_NONE ||
                      FAIL(error, CNN_ERROR_INVALID, "the net does not end in a dense layer"));
    if (ok) {
        int start = freeze == FREEZE_NONE  ? 0
                    : freeze == FREEZE_ALL ? head
                                           : last_stage_start(model, tensors, crossings, head);
        /* The last stage suits ImageNet, and what else a head reads shows that it is not enough. */
        if (freeze == FREEZE_AUTO && first_tap < start && start < head)
            start = last_stage_start(model, tensors, crossings, start);
        int crossing = start ? crossings[start] : picture.tensor;
        *found = (boundary){start, crossing, tensors[crossing].shape,
                            .is_bypassed = first_tap < start && start < head};
        for (int i = 0; i < model->node_count; i++)
            *(i < start ? &found->frozen_flops : &found->trained_flops) +=
                infer_flops(&model->nodes[i], tensors);
    }
    region_free(&memory);
    return ok;
}

size_t boundary_tapped_features(const graph *model, const boundary *head)
{
    const node *source = &model->nodes[MAX(head->node, 1) - 1];
    if (source->op != OP_CONCAT || source->output != head->tensor)
        return 0;
    const shape *own = &model->tensors[source->inputs[source->input_count - 1]].shape;
    return own->rank == 2 ? shape_elements(&head->form) - (size_t)own->dims[1] : 0;
}
