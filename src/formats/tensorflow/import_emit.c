/* Adds nodes and constants to the graph that is being imported. */
#include "formats/tensorflow/importer.h"

#include "base/size.h"
#include "runtime/infer.h"

#include <stdarg.h>

int operand(const importer *reader, const imported_node *from, int which)
{
    return reader->tensors[from->inputs[which]].result;
}

/* The last step of a translation takes the original name afterwards. */
static const char *step_name(importer *reader)
{
    return region_format(&reader->scratch, reader->error, "%s/step_%d", reader->name,
                         reader->model->tensor_count);
}

int emit_refusal(importer *reader, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    reader->error->status = CNN_ERROR_UNSUPPORTED;
    (void)vsnprintf(reader->error->message, sizeof reader->error->message, format, arguments);
    va_end(arguments);
    return NO_TENSOR;
}

static int emit_shared_constant(importer *reader, const char *name, int original)
{
    tensor source = reader->model->tensors[original];
    int index = graph_add_tensor(reader->model, name, source.type, source.shape, reader->error);
    if (index != NO_TENSOR)
        reader->model->tensors[index].data = source.data;
    return index;
}

int emit(importer *reader, op_kind op, const int *inputs, int count, const attributes *settings)
{
    graph *model = reader->model;
    bool constant = true;
    for (int i = 0; i < count; i++) {
        if (inputs[i] == NO_TENSOR)
            return NO_TENSOR;
        constant &= model->tensors[inputs[i]].data != NULL;
    }
    const char *name = step_name(reader);
    if (!name)
        return NO_TENSOR;
    if (constant && op == OP_IDENTITY)
        return emit_shared_constant(reader, name, inputs[0]);
    int result = graph_add_node(model, op, name, inputs, count, settings, reader->error);
    if (result == NO_TENSOR || !constant)
        return result;
    const node *folded = &model->nodes[--model->node_count];
    bool ok =
        infer_value(folded, model->tensors, &reader->allowance, &model->memory, reader->error);
    return ok ? result : NO_TENSOR;
}

int emit_unary(importer *reader, op_kind op, int x)
{
    return emit(reader, op, &x, 1, NULL);
}

int emit_binary(importer *reader, op_kind op, int a, int b)
{
    return emit(reader, op, (int[]){a, b}, 2, NULL);
}

int emit_with_real(importer *reader, op_kind op, int x, float value)
{
    return emit_binary(reader, op, x, emit_scalar(reader, DTYPE_F32, value));
}

int emit_cast(importer *reader, int x, dtype type)
{
    return emit(reader, OP_CAST, &x, 1, &(attributes){.type = type});
}

int emit_transpose(importer *reader, int x, const int32_t *order, int rank)
{
    return emit_binary(reader, OP_TRANSPOSE, x, emit_integers(reader, order, rank));
}

int emit_blank(importer *reader, dtype type, shape form, void **data)
{
    const char *name = step_name(reader);
    if (!name || !shape_check(&form, reader->error))
        return NO_TENSOR;
    int index = graph_add_constant(reader->model, name, type, form, NULL, reader->error);
    if (index != NO_TENSOR)
        *data = (void *)reader->model->tensors[index].data;
    return index;
}

int emit_scalar(importer *reader, dtype type, double value)
{
    void *data;
    int index = emit_blank(reader, type, (shape){0}, &data);
    if (index != NO_TENSOR)
        element_set_real(type, data, 0, value);
    return index;
}

int emit_integers(importer *reader, const int32_t *values, int count)
{
    void *data;
    int index = emit_blank(reader, DTYPE_I32, SHAPE(count), &data);
    if (index != NO_TENSOR && count > 0)
        memcpy(data, values, (size_t)count * sizeof *values);
    return index;
}

static const tensor *constant_of(importer *reader, int index, size_t count, const char *what)
{
    if (index == NO_TENSOR)
        return NULL;
    const tensor *item = &reader->model->tensors[index];
    if (item->data && shape_elements(&item->shape) == count)
        return item;
    emit_refusal(reader, "%s must be a constant of %zu number%s", what, count,
                 count == 1 ? "" : "s");
    return NULL;
}

bool constant_values(importer *reader, int index, double *values, size_t count, const char *what)
{
    const tensor *item = constant_of(reader, index, count, what);
    for (size_t i = 0; item && i < count; i++)
        values[i] = element_real(item->type, item->data, i);
    return item != NULL;
}

bool constant_integers(importer *reader, int index, int32_t *values, size_t count, const char *what)
{
    const tensor *item = constant_of(reader, index, count, what);
    for (size_t i = 0; item && i < count; i++)
        element_set_real(DTYPE_I32, values, i, element_real(item->type, item->data, i));
    return item != NULL;
}

bool type_attribute(importer *reader, const imported_node *from, const char *name, dtype fallback,
                    dtype *type)
{
    listing_type stated = listing_attribute_type(from->node, name);
    *type = fallback;
    return stated == TYPE_UNKNOWN || listing_type_to_dtype(stated, type) ||
           FAIL(reader->error, CNN_ERROR_UNSUPPORTED, "the type %s is not supported",
                listing_type_name(stated));
}

int32_t integer_attribute(const imported_node *from, const char *name, int32_t fallback)
{
    int64_t value = listing_attribute_integer(from->node, name, fallback);
    return (int32_t)MAX(INT32_MIN, MIN(value, INT32_MAX));
}
