/* TensorFlow's strided slice, which is NumPy's basic indexing spelled with masks. */
#include "base/size.h"
#include "ops/catalogue.h"
#include "ops/operands.h"
#include "ops/walk.h"

#include <string.h>

typedef struct slicer {
    const attributes *masks;
    const shape *from;
    size_t strides[MAX_RANK];
    integer_list begin, end, step;
    int axis; /* the next one of the input */
    shape form;
    walk path;
} slicer;

static bool add_axis(slicer *cut, int64_t length, size_t stride, cnn_error *error)
{
    int axis;
    if (!shape_insert_axis(&cut->form, -1, length, &axis, error))
        return false;
    cut->path.rank++;
    cut->path.dims[axis] = (size_t)length;
    cut->path.strides[0][axis] = stride;
    return true;
}

static bool take_whole_axes(slicer *cut, int until, cnn_error *error)
{
    for (; cut->axis < until; cut->axis++)
        if (!add_axis(cut, cut->from->dims[cut->axis], cut->strides[cut->axis], error))
            return false;
    return true;
}

static int64_t from_front(int64_t index, int64_t length)
{
    return index < 0 ? index + length : index;
}

static bool take_index(slicer *cut, int entry, cnn_error *error)
{
    int64_t length = cut->from->dims[cut->axis];
    int64_t index = from_front(cut->begin.values[entry], length);
    if (index < 0 || index >= length)
        return FAIL(error, CNN_ERROR_INVALID, "index %lld is outside axis %d of %s",
                    (long long)cut->begin.values[entry], cut->axis, shape_format(cut->from).text);
    cut->path.starts[0] += (size_t)index * cut->strides[cut->axis++];
    return true;
}

static bool take_range(slicer *cut, int entry, cnn_error *error)
{
    int64_t length = cut->from->dims[cut->axis];
    /* Longer steps all take one element, and could overflow. */
    int64_t step = MAX(MIN(cut->step.values[entry], MAX_ELEMENTS), -MAX_ELEMENTS);
    if (step == 0)
        return FAIL(error, CNN_ERROR_INVALID, "a slice cannot have a stride of 0");
    int64_t low = step > 0 ? 0 : -1, high = low + length;
    int64_t first = step > 0 ? low : high, stop = step > 0 ? high : low;
    if (!mask_has(cut->masks->begin_mask, entry))
        first = MIN(MAX(from_front(cut->begin.values[entry], length), low), high);
    if (!mask_has(cut->masks->end_mask, entry))
        stop = MIN(MAX(from_front(cut->end.values[entry], length), low), high);
    int64_t count = MAX((stop - first + step + (step > 0 ? -1 : 1)) / step, 0);
    size_t stride = cut->strides[cut->axis++];
    cut->path.starts[0] += (size_t)first * stride;
    return add_axis(cut, count, (size_t)step * stride, error);
}

static bool take_entry(slicer *cut, int entry, cnn_error *error)
{
    const attributes *masks = cut->masks;
    if (mask_has(masks->ellipsis_mask, entry)) {
        int until = cut->from->rank;
        for (int later = entry + 1; later < cut->begin.count; later++) {
            if (mask_has(masks->ellipsis_mask, later))
                return FAIL(error, CNN_ERROR_INVALID, "a slice can have only one ellipsis");
            until -= !mask_has(masks->new_axis_mask, later);
        }
        return take_whole_axes(cut, until, error);
    }
    if (mask_has(masks->new_axis_mask, entry))
        return add_axis(cut, 1, 0, error);
    if (cut->axis == cut->from->rank)
        return FAIL(error, CNN_ERROR_INVALID, "the slice has more axes than %s",
                    shape_format(cut->from).text);
    return mask_has(masks->shrink_mask, entry) ? take_index(cut, entry, error)
                                               : take_range(cut, entry, error);
}

static bool resolve(const op_site *site, slicer *cut, cnn_error *error)
{
    *cut = (slicer){.masks = &site->node->attributes, .from = &site->inputs[0]->shape};
    if (!operand_integers(site->inputs[1], "slice's beginning", &cut->begin, error) ||
        !operand_integers(site->inputs[2], "slice's end", &cut->end, error) ||
        !operand_integers(site->inputs[3], "slice's strides", &cut->step, error))
        return false;
    if (cut->end.count != cut->begin.count || cut->step.count != cut->begin.count)
        return FAIL(error, CNN_ERROR_INVALID,
                    "the slice's beginning, end and strides differ in length");
    walk_strides(cut->from, cut->strides);
    for (int entry = 0; entry < cut->begin.count; entry++)
        if (!take_entry(cut, entry, error))
            return false;
    return take_whole_axes(cut, cut->from->rank, error);
}

static bool infer(const op_site *site, tensor *output, cnn_error *error)
{
    slicer cut;
    if (!resolve(site, &cut, error))
        return false;
    output->shape = cut.form;
    return output_inherits(site->inputs[0], output, error);
}

static bool prepare(const op_site *site, op_plan *result, region *memory, cnn_error *error)
{
    slicer cut;
    return resolve(site, &cut, error) &&
           (result->state = region_copy(memory, &cut.path, sizeof cut.path, error)) != NULL;
}

static void forward(const op_call *call)
{
    walk_gather(call->state, call->workers, call->inputs[0], call->output,
                dtype_size(call->site->output->type));
}

static void backward(const op_call *call)
{
    if (!call->input_gradients[0])
        return;
    memset(call->input_gradients[0], 0, tensor_bytes(call->site->inputs[0]));
    walk_scatter(call->state, call->workers, call->output_gradient, call->input_gradients[0],
                 sizeof(float));
}

const op op_strided_slice = {"strided_slice",
                             4,
                             4,
                             infer,
                             .prepare = prepare,
                             .forward = forward,
                             .backward = backward,
                             .traits = TRAIT_MOVES_DATA | TRAIT_ANY_TYPE};
