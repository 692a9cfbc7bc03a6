/* `cnn inspect --tensor`: prints or saves one constant, in the file's own type and layout. */
#include "cli/inspect.h"

#include "base/size.h"
#include "base/units.h"
#include "cli/terminal.h"
#include "formats/npy/npy.h"

#include <math.h>

enum {
    VALUES_A_LINE = 8
};

/* A frozen variable is read through an Identity, whose name is the one that users see. */
static const listing_tensor *behind_identities(const listing *list, const listing_tensor *item)
{
    for (int steps = 0; steps < list->node_count && !item->value; steps++) {
        const listing_node *source =
            item->producer == NO_NODE ? NULL : &list->nodes[item->producer];
        if (!source || strcmp(source->op, "Identity") != 0 || source->input_count != 1 ||
            source->inputs[0].tensor == NO_TENSOR)
            break;
        item = &list->tensors[source->inputs[0].tensor];
    }
    return item;
}

static bool check_readable(const listing_tensor *item, const char *name, cnn_error *error)
{
    const listing_value *value = item->value;
    if (!value)
        return FAIL(error, CNN_ERROR_ARGUMENT,
                    "'%s' is not a constant; `cnn run --output` gives computed tensors", name);
    size_t size = listing_type_size(value->type);
    if (size == 0 || value->type == TYPE_COMPLEX64 || value->type == TYPE_COMPLEX128)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "'%s' is of type %s, which cannot be shown", name,
                    listing_type_name(value->type));
    if (!shape_check(&value->shape, error))
        return FAIL_IN(error, "'%s'", name);
    if (!value->repeats && value->data.size / size < shape_elements(&value->shape))
        return FAIL(error, CNN_ERROR_INVALID, "'%s' holds fewer values than its shape %s needs",
                    name, shape_format(&value->shape).text);
    return true;
}

/* Types that NumPy or our writer lacks are widened. */
static bool save(const listing_value *value, const char *path, region *memory, cnn_error *error)
{
    tensor array = {.shape = value->shape};
    bool native = listing_type_to_dtype(value->type, &array.type);
    if (!native)
        array.type = listing_type_is_float(value->type) ? DTYPE_F32 : DTYPE_I64;
    size_t count = shape_elements(&array.shape), size = dtype_size(array.type);
    void *data = region_new(memory, count, size, error);
    if (!data)
        return false;
    size_t copied = native ? MIN(count, value->data.size / size) : 0;
    if (copied > 0)
        memcpy(data, value->data.data, copied * size);
    for (size_t i = copied; i < count; i++)
        element_set_real(array.type, data, i, listing_value_real(value, i));
    array.data = data;
    return npy_write(path, &array, error);
}

static void print_json(const listing_tensor *item, size_t count, const char *saved)
{
    json line = {0};
    json_begin_object(&line, NULL);
    inspect_tensor_keys(&line, item);
    if (saved) {
        json_text(&line, "file", saved);
    } else {
        json_begin_array(&line, "values");
        for (size_t i = 0; i < count; i++) {
            if (listing_type_is_float(item->type))
                json_real(&line, NULL, listing_value_real(item->value, i));
            else
                json_integer(&line, NULL, listing_value_integer(item->value, i));
        }
        json_end_array(&line);
    }
    json_end_object(&line);
    json_print(&line);
}

static void print_values(const listing_value *value, size_t count, size_t total)
{
    double least = INFINITY, greatest = -INFINITY, sum = 0;
    for (size_t i = 0; i < total; i++) {
        double number = listing_value_real(value, i);
        least = fmin(least, number);
        greatest = fmax(greatest, number);
        sum += number;
    }
    if (total > 0)
        print_result("min %g, max %g, mean %g\n", least, greatest, sum / (double)total);
    for (size_t i = 0; i < count; i++) {
        const char *gap = (i + 1) % VALUES_A_LINE == 0 || i + 1 == count ? "\n" : " ";
        if (listing_type_is_float(value->type))
            print_result("%15.9g%s", listing_value_real(value, i), gap);
        else
            print_result("%6lld%s", (long long)listing_value_integer(value, i), gap);
    }
    if (count < total)
        print_result("(%zu of %s values; -n shows more, and --out saves them all)\n", count,
                     format_count(total).text);
}

bool inspect_weights(invocation *call, listing *list, const char *name, const char *out,
                     size_t limit, cnn_error *error)
{
    int index = listing_require(list, name, error);
    if (index == NO_TENSOR)
        return false;
    const listing_tensor *item = behind_identities(list, &list->tensors[index]);
    if (!check_readable(item, name, error) ||
        (out && !save(item->value, out, &call->memory, error)))
        return false;
    size_t total = shape_elements(&item->value->shape);
    if (call->json) {
        print_json(item, MIN(total, limit), out);
        return true;
    }
    buffer form = {0};
    describe_tensor(&form, item);
    print_result("%s  %s\n", item->name, buffer_text(&form));
    buffer_free(&form);
    if (out)
        print_note("Wrote %s", out);
    else
        print_values(item->value, MIN(total, limit), total);
    return true;
}
