/* Reads versions 1 to 3 of the .npy format, in either byte order and either axis order, and writes
 * version 1. */
#include "formats/npy/npy.h"

#include "base/buffer.h"
#include "base/file.h"
#include "base/size.h"

#include <inttypes.h>
#include <stdlib.h>

#define NPY_MAGIC "\x93NUMPY"

enum {
    PREAMBLE_SIZE = 10, /* of version 1: magic, version, length of the header */
    HEADER_ALIGNMENT = 64,
    LONGEST_HEADER = 1 << 16
};

static const char *const type_codes[DTYPE_COUNT] = {
    [DTYPE_F32] = "f4",  [DTYPE_F16] = "f2", [DTYPE_I8] = "i1",
    [DTYPE_U8] = "u1",   [DTYPE_I32] = "i4", [DTYPE_I64] = "i8",
    [DTYPE_BOOL] = "b1", [DTYPE_F64] = "f8", [DTYPE_I16] = "i2",
};

typedef struct npy_layout {
    bool big_endian, column_major;
} npy_layout;

/* The header is a Python dictionary. Returns the start of the key's value, or "". */
static const char *find_value(const char *header, const char *key)
{
    const char *at = strstr(header, key);
    if (!at)
        return "";
    at += strlen(key);
    return at + strspn(at, "'\": ");
}

static bool parse_type(const char *text, dtype *type, npy_layout *layout, cnn_error *error)
{
    int length = (int)strcspn(text, "'\"");
    const char *code = text + (*text && strchr("<>|=", *text));
    layout->big_endian = *text == '>';
    for (int i = 0; i < DTYPE_COUNT; i++) {
        if (text + length - code == 2 && strncmp(code, type_codes[i], 2) == 0) {
            *type = (dtype)i;
            return true;
        }
    }
    return FAIL(error, CNN_ERROR_UNSUPPORTED,
                "cannot use an array of type '%.*s'; save it after .astype('float32')",
                MIN(length, 16), text);
}

static bool parse_shape(const char *text, shape *form, cnn_error *error)
{
    *form = (shape){0};
    if (*text++ != '(')
        return FAIL(error, CNN_ERROR_INVALID, "the .npy header gives no shape");
    while (*(text += strspn(text, "L, ")) != ')') {
        char *end;
        long long size = strtoll(text, &end, 10);
        if (end == text || size < 0)
            return FAIL(error, CNN_ERROR_INVALID, "the shape in the .npy header is damaged");
        if (form->rank == MAX_RANK)
            return FAIL(error, CNN_ERROR_UNSUPPORTED, "the array has more than %d axes", MAX_RANK);
        form->dims[form->rank++] = size;
        text = end;
    }
    return shape_check(form, error);
}

static bool parse_header(cursor *in, tensor *array, npy_layout *layout, region *memory,
                         cnn_error *error)
{
    if (bytes_match(in->rest, 0, "PK\3\4"))
        return FAIL(error, CNN_ERROR_INVALID, "an .npz archive, not one array; use numpy.save");
    if (!bytes_match(in->rest, 0, NPY_MAGIC))
        return FAIL(error, CNN_ERROR_INVALID, "%s",
                    in->rest.size ? "not a NumPy .npy file; write one with numpy.save"
                                  : "the file is empty");
    cursor_take(in, strlen(NPY_MAGIC));
    int version = cursor_u8(in);
    cursor_u8(in);
    if (version > 3)
        return FAIL(error, CNN_ERROR_UNSUPPORTED, "version %d of .npy is not known", version);
    const uint8_t *field = cursor_take(in, version == 1 ? sizeof(uint16_t) : sizeof(uint32_t));
    size_t length = !field ? 0 : version == 1 ? load_u16(field) : load_u32(field);
    const uint8_t *start = cursor_take(in, length);
    if (!start || length > LONGEST_HEADER)
        return FAIL(error, CNN_ERROR_INVALID, "the .npy header is truncated or damaged");
    const char *header = region_text(memory, (const char *)start, length, error);
    if (!header)
        return false;
    layout->column_major = *find_value(header, "fortran_order") == 'T';
    return parse_type(find_value(header, "descr"), &array->type, layout, error) &&
           parse_shape(find_value(header, "shape"), &array->shape, error);
}

/* Where the element with this row-major index lies in column-major order. */
static size_t column_major_index(const shape *form, size_t index)
{
    size_t result = 0;
    for (int axis = form->rank - 1; axis >= 0; axis--) {
        size_t size = (size_t)form->dims[axis];
        result = result * size + index % size;
        index /= size;
    }
    return result;
}

static void reorder(const tensor *array, npy_layout layout, const uint8_t *from, uint8_t *to)
{
    size_t size = dtype_size(array->type), count = shape_elements(&array->shape);
    for (size_t i = 0; i < count; i++) {
        size_t source = layout.column_major ? column_major_index(&array->shape, i) : i;
        for (size_t byte = 0; byte < size; byte++)
            *to++ = from[source * size + (layout.big_endian ? size - 1 - byte : byte)];
    }
}

bool npy_parse(bytes contents, tensor *array, region *memory, cnn_error *error)
{
    *array = (tensor){.name = ""};
    cursor in = {contents};
    npy_layout layout;
    if (!parse_header(&in, array, &layout, memory, error))
        return false;
    uint64_t size = (uint64_t)shape_elements(&array->shape) * dtype_size(array->type);
    if (size > in.rest.size)
        return FAIL(error, CNN_ERROR_INVALID,
                    "the file is truncated: %s %s takes %" PRIu64 " bytes, and %zu are there",
                    dtype_name(array->type), shape_format(&array->shape).text, size, in.rest.size);
    uint8_t *data = region_new(memory, (size_t)size, 1, error);
    if (!data)
        return false;
    if (layout.big_endian || layout.column_major)
        reorder(array, layout, in.rest.data, data);
    else
        memcpy(data, in.rest.data, (size_t)size);
    for (size_t i = 0; array->type == DTYPE_BOOL && i < size; i++)
        data[i] = data[i] != 0;
    array->data = data;
    return true;
}

bool npy_read(const char *path, tensor *array, region *memory, cnn_error *error)
{
    mapped_file file;
    if (!file_map(path, &file, error))
        return false;
    bool ok = npy_parse(file.contents, array, memory, error) || FAIL_IN(error, "%s", path);
    file_unmap(&file);
    return ok;
}

static void make_header(buffer *out, const tensor *array)
{
    buffer_printf(out, "{'descr': '%c%s', 'fortran_order': False, 'shape': (",
                  dtype_size(array->type) > 1 ? '<' : '|', type_codes[array->type]);
    for (int axis = 0; axis < array->shape.rank; axis++)
        buffer_printf(out, "%s%" PRId64, axis ? ", " : "", array->shape.dims[axis]);
    buffer_printf(out, "%s), }", array->shape.rank == 1 ? "," : "");
    size_t used = PREAMBLE_SIZE + out->size + 1;
    buffer_printf(out, "%*s\n", (int)(round_up(used, HEADER_ALIGNMENT) - used), "");
}

bool npy_write(const char *path, const tensor *array, cnn_error *error)
{
    buffer header = {0};
    make_header(&header, array);
    file_writer file;
    bool ok = buffer_check(&header, error) && file_begin(&file, path, error);
    if (ok) {
        uint16_t length = (uint16_t)header.size;
        file_append(&file, NPY_MAGIC "\1\0", PREAMBLE_SIZE - sizeof length);
        file_append(&file, &length, sizeof length);
        file_append(&file, header.data, header.size);
        file_append(&file, array->data, tensor_bytes(array));
        ok = file_commit(&file, error);
    }
    buffer_free(&header);
    return ok;
}
