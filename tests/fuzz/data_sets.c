/* The targets for data sets: IDX, CIFAR-10 and its archive, and CSV. */
#include "tests/fuzz/target.h"

#include "base/size.h"
#include "datasets/dataset.h"
#include "datasets/tar.h"

#include <dirent.h>
#include <unistd.h>
#include <zlib.h>

enum {
    CIFAR_RECORD = 1 + 3 * 32 * 32,
    TAR_BLOCK = 512,
    TAR_SIZE_AT = 124,
};

/* Pictures that are not files are used at their own size, which needs no cache. */
static bool open_set(workshop *shop, const char *path)
{
    dataset *data = path ? dataset_open(path, &(dataset_options){0}, &shop->error) : NULL;
    if (!data)
        return false;
    preprocessing steps = {true, data->height, data->width, data->channels};
    if (dataset_describe(data, &shop->error) && data->kind != DATASET_FILES &&
        dataset_load(data, &steps, NULL, &shop->error))
        dataset_statistics(data, steps.mean, steps.deviation);
    dataset_free(data);
    return true;
}

static bool append_gzipped(workshop *shop, bytes contents, buffer *out)
{
    const char *path = workshop_path(shop, "seed.gz");
    gzFile stream = path ? gzopen(path, "wb") : NULL;
    bool written = stream && gzfwrite(contents.data, contents.size, 1, stream) == 1;
    if (!stream || gzclose(stream) != Z_OK || !written || !add_seed_file(shop, path))
        return FAIL(&shop->error, CNN_ERROR_IO, "cannot compress a seed");
    bytes packed = shop->seeds[--shop->seed_count];
    buffer_append(out, packed.data, packed.size);
    return true;
}

/* An input is a byte for the size of the labels' file, that file, and the images' file. */
static bool seed_idx(workshop *shop)
{
    static const char labels[] = "\0\0\x08\1\0\0\0\4\0\1\0\1";
    static const char gray[] = "\0\0\x08\3\0\0\0\4\0\0\0\2\0\0\0\2abcdefghijklmnop";
    static const char colour[] = "\0\0\x08\4\0\0\0\4\0\0\0\1\0\0\0\1\0\0\0\3abcdefghijkl";
    bool ok = true;
    for (int variant = 0; ok && variant < 3; variant++) {
        bytes images = variant ? TEXT_BYTES(gray) : TEXT_BYTES(colour);
        buffer file = {0};
        buffer_u8(&file, sizeof labels - 1);
        buffer_append(&file, labels, sizeof labels - 1);
        if (variant == 2)
            ok = append_gzipped(shop, images, &file);
        else
            buffer_append(&file, images.data, images.size);
        ok = add_seed_buffer(shop, &file) && ok;
    }
    return ok;
}

/* Writes the part of the input that its first byte measures, and then the rest. */
static bool open_pair(workshop *shop, bytes input, const char *first, const char *second)
{
    cursor in = {input};
    size_t size = cursor_u8(&in);
    bytes head = {cursor_take(&in, size), size};
    if (in.failed)
        return FAIL(&shop->error, CNN_ERROR_INVALID, "the input does not hold two files");
    return workshop_write(shop, first, head) &&
           open_set(shop, workshop_write(shop, second, in.rest));
}

static bool read_idx(workshop *shop, bytes input)
{
    return open_pair(shop, input, "set/train-labels-idx1-ubyte", "set/train-images-idx3-ubyte");
}

static bool seed_cifar(workshop *shop)
{
    static const char names[] = "cat\r\n# pets\n\ndog\n";
    buffer file = {0};
    buffer_printf(&file, "%c%s", (int)strlen(names), names);
    for (uint8_t i = 0; i < 4; i++) {
        buffer_u8(&file, i % 2);
        buffer_extend(&file, CIFAR_RECORD - 1);
    }
    return add_seed_buffer(shop, &file);
}

static bool read_cifar(workshop *shop, bytes input)
{
    return open_pair(shop, input, "set/batches.meta.txt", "set/data_batch_1.bin");
}

static bool seed_tar(workshop *shop)
{
    char archive[3 * TAR_BLOCK] = "folder/member";
    strcpy(archive + TAR_SIZE_AT, "00000000012");
    bytes plain = {(const uint8_t *)archive, sizeof archive};
    buffer packed = {0};
    bool ok = append_gzipped(shop, plain, &packed);
    return add_seed_buffer(shop, &packed) && ok && add_seed(shop, plain);
}

static bool read_tar(workshop *shop, bytes input)
{
    const char *path = workshop_write(shop, "archive", input);
    const char *folder = workshop_path(shop, "unpacked");
    bool ok = path && folder && workshop_write(shop, "unpacked/member", (bytes){0}) &&
              tar_unpack_flat(path, folder, &shop->error);
    DIR *listing = folder ? opendir(folder) : NULL;
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        unlinkat(dirfd(listing), entry->d_name, 0);
    if (listing)
        closedir(listing);
    return ok;
}

#define PIXELS "0,9,255,7.0,1e+01,0,0,0,0,0,0,0,0,0,0,3"

static bool seed_csv(workshop *shop)
{
    static const char *const tables[] = {
        "label,p0,p1,p2,p3,p4,p5,p6,p7,p8,p9,p10,p11,p12,p13,p14,p15\n0," PIXELS "\n1," PIXELS
        "\n0," PIXELS "\n",
        PIXELS ",cat\n" PIXELS ",dog\n" PIXELS ",cat\n",
        "My pets\r\n\r\nfile;label;split\r\na.pgm;\"c\"\"t\";train\r\nb;1,0;train\r\nb;1;test",
        "\xef\xbb\xbfimages\\a.pgm\tcat\n# a comment\nb.pgm\tdog\nc.pgm\tCat\nd.pgm\t#N/A\n",
    };
    return add_seed_texts(shop, tables, COUNT_OF(tables));
}

static bool read_csv(workshop *shop, bytes input)
{
    static const char picture[] = "P5 2 2 255\nabcd";
    return workshop_write(shop, "set/images/a.pgm", TEXT_BYTES(picture)) &&
           workshop_write(shop, "set/b.pgm", TEXT_BYTES(picture)) &&
           open_set(shop, workshop_write(shop, "set/table.csv", input));
}

const fuzz_target idx_target = {"idx", seed_idx, read_idx};
const fuzz_target cifar_target = {"cifar", seed_cifar, read_cifar};
const fuzz_target tar_target = {"tar", seed_tar, read_tar};
const fuzz_target csv_target = {"csv", seed_csv, read_csv};
