/* The targets for files of arrays: .npy and safetensors. */
#include "tests/fuzz/target.h"

#include "base/size.h"
#include "formats/npy/npy.h"
#include "formats/safetensors/safetensors.h"

static bool seed_npy(workshop *shop)
{
    static const uint64_t values[6] = {1, 0, 1};
    const char *path = workshop_path(shop, "seed.npy");
    bool ok = path != NULL;
    for (dtype type = 0; ok && type < DTYPE_COUNT; type++) {
        tensor array = {"", type, type % 2 ? SHAPE(6) : SHAPE(2, 1, 3), .data = values};
        ok = npy_write(path, &array, &shop->error) && add_seed_file(shop, path);
    }
    return ok && add_seed(shop, TEXT_BYTES("\x93NUMPY\2\0\x34\0\0\0{'descr':'>i2','fortran_order':"
                                           "True,'shape':(2,2)}  \n\0\1\0\2\0\3\0\4"));
}

static bool read_npy(workshop *shop, bytes input)
{
    tensor array = {0};
    if (!npy_parse(input, &array, &shop->memory, &shop->error))
        return false;
    for (size_t i = 0, count = shape_elements(&array.shape); i < count; i++)
        element_integer(array.type, array.data, i);
    return true;
}

static bool seed_safetensors(workshop *shop)
{
    static const char header[] =
        "{\"__metadata__\":{\"format\":\"pt\"},"
        "\"w\\u00e9\\ud83d\\ude00\":{\"dtype\":\"F32\",\"shape\":[2,1],\"data_offsets\":[0,8]},"
        "\"h\":{\"dtype\":\"F16\",\"shape\":[2],\"data_offsets\":[8,12]},"
        "\"b\":{\"dtype\":\"BF16\",\"shape\":[2],\"data_offsets\":[12,16]},"
        "\"d\":{\"dtype\":\"F64\",\"shape\":[],\"data_offsets\":[16,24]}} ";
    buffer file = {0};
    buffer_u64(&file, strlen(header));
    buffer_printf(&file, "%s", header);
    buffer_extend(&file, 24);
    return add_seed_buffer(shop, &file);
}

static bool read_safetensors(workshop *shop, bytes input)
{
    const stored_tensor *first;
    if (!safetensors_read(input, &shop->memory, &first, &shop->error))
        return false;
    for (const stored_tensor *item = first; item; item = item->next) {
        /* No element is smaller than a byte. */
        float *values = region_new(&shop->memory, item->data.size, sizeof(float), &shop->error);
        if (values)
            safetensors_floats(item, values, &shop->error);
    }
    return true;
}

const fuzz_target npy_target = {"npy", seed_npy, read_npy};
const fuzz_target safetensors_target = {"safetensors", seed_safetensors, read_safetensors};
