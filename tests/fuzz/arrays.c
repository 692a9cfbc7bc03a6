/* The targets for files of arrays: .npy and safetensors. */
#include "tests/fuzz/exercise.h"

#include "base/size.h"
#include "formats/npy/npy.h"
#include "formats/safetensors/resnet.h"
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

/* Lists a tensor of `count` floats, which follow the `*size` bytes of those before it. */
static void list_tensor(buffer *header, size_t *size, const char *name, const char *form,
                        size_t count)
{
    size_t end = *size + count * sizeof(float);
    buffer_printf(header, "%c\"%s\":{\"dtype\":\"F32\",\"shape\":[%s],\"data_offsets\":[%zu,%zu]}",
                  *size ? ',' : '{', name, form, *size, end);
    *size = end;
}

static void list_unit(buffer *header, size_t *size, const char *block, int number,
                      const char *shortcut)
{
    static const char *const parts[] = {"weight", "bias", "running_mean", "running_var"};
    char name[64];
    bool is_stem = !*block;
    snprintf(name, sizeof name, "%s%s%d.weight", block, shortcut ? shortcut : "conv",
             shortcut ? 0 : number);
    list_tensor(header, size, name, is_stem ? "1,3,1,1" : "1,1,1,1", is_stem ? 3 : 1);
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        snprintf(name, sizeof name, "%s%s%d.%s", block, shortcut ? shortcut : "bn", number,
                 parts[i]);
        list_tensor(header, size, name, "1", 1);
    }
}

/* A ResNet-10 that is one channel wide. */
static bool add_resnet(workshop *shop)
{
    static const char *const blocks[] = {"layer1.0.", "layer2.0.", "layer3.0.", "layer4.0."};
    buffer header = {0}, file = {0};
    size_t size = 0;
    list_unit(&header, &size, "", 1, NULL);
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        list_unit(&header, &size, blocks[i], 1, NULL);
        list_unit(&header, &size, blocks[i], 2, NULL);
        list_unit(&header, &size, blocks[i], 1, "downsample.");
    }
    list_tensor(&header, &size, "fc.weight", "2,1", 2);
    list_tensor(&header, &size, "fc.bias", "2", 2);
    buffer_u64(&file, header.size + 1);
    buffer_printf(&file, "%s}", buffer_text(&header));
    buffer_extend(&file, size);
    buffer_free(&header);
    graph *model = resnet_read((bytes){file.data, file.size}, &shop->error);
    bool runs = model && exercise_graph(shop, model);
    graph_free(model);
    return add_seed_buffer(shop, &file) && runs;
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
    return add_seed_buffer(shop, &file) && add_resnet(shop);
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
    graph *model = resnet_read(input, &shop->error);
    if (model)
        exercise_graph(shop, model);
    graph_free(model);
    return true;
}

const fuzz_target npy_target = {"npy", seed_npy, read_npy};
const fuzz_target safetensors_target = {"safetensors", seed_safetensors, read_safetensors};
