/* Lays the sections of a .cnn file out, and writes them. */
#include "formats/cnn/layout.h"

#include "base/checksum.h"

/* The sections are walked twice: to measure them for the table, and then to write them. */
typedef struct sink {
    file_writer *file; /* NULL while measuring */
    uint64_t position;
    uint32_t checksum;
} sink;

typedef struct contents {
    const graph *model;
    buffer encoded[SECTION_DATA];
    const cnn_section *extras;
    int section_count;
} contents;

static void put(sink *out, const void *data, size_t size)
{
    if (out->file)
        file_append(out->file, data, size);
    else if (size)
        out->checksum = crc32c(out->checksum, data, size);
    out->position += size;
}

static void put_padding(sink *out)
{
    static const uint8_t zeros[SECTION_ALIGNMENT];
    put(out, zeros, (size_t)(-out->position % SECTION_ALIGNMENT));
}

static void put_section(sink *out, const contents *all, int index)
{
    if (index < SECTION_DATA) {
        put(out, all->encoded[index].data, all->encoded[index].size);
    } else if (index > SECTION_DATA) {
        bytes extra = all->extras[index - MODEL_SECTION_COUNT].contents;
        put(out, extra.data, extra.size);
    } else {
        for (int i = 0; i < all->model->tensor_count; i++) {
            const tensor *item = &all->model->tensors[i];
            if (item->data) {
                put_padding(out);
                put(out, item->data, tensor_bytes(item));
            }
        }
    }
}

static bool make_header(const contents *all, buffer *header, cnn_error *error)
{
    size_t table_size = (size_t)all->section_count * ENTRY_SIZE;
    buffer_append(header, CNN_FILE_MAGIC, VERSION_AT);
    buffer_u32(header, CNN_FILE_VERSION);
    buffer_u32(header, (uint32_t)all->section_count);
    buffer_extend(header, HEADER_SIZE - FILE_SIZE_AT);
    sink measure = {.position = HEADER_SIZE + table_size};
    for (int i = 0; i < all->section_count; i++) {
        put_padding(&measure);
        uint64_t start = measure.position;
        measure.checksum = 0;
        put_section(&measure, all, i);
        buffer_append(header,
                      i < MODEL_SECTION_COUNT ? model_section_tags[i]
                                              : all->extras[i - MODEL_SECTION_COUNT].tag,
                      TAG_SIZE);
        buffer_u32(header, measure.checksum);
        buffer_u64(header, start);
        buffer_u64(header, measure.position - start);
    }
    if (!buffer_check(header, error))
        return false;
    memcpy(header->data + FILE_SIZE_AT, &measure.position, sizeof measure.position);
    uint32_t checksum = header_checksum(header->data, table_size);
    memcpy(header->data + HEADER_CHECKSUM_AT, &checksum, sizeof checksum);
    return true;
}

static bool write_contents(const char *path, const contents *all, const buffer *header,
                           cnn_error *error)
{
    file_writer file;
    if (!file_begin(&file, path, error))
        return false;
    sink out = {.file = &file};
    put(&out, header->data, header->size);
    for (int i = 0; i < all->section_count; i++) {
        put_padding(&out);
        put_section(&out, all, i);
    }
    return file_commit(&file, error);
}

static bool check_extras(const cnn_section *extras, int count, cnn_error *error)
{
    if (count > MAX_SECTIONS - MODEL_SECTION_COUNT)
        return FAIL(error, CNN_ERROR_ARGUMENT, "a file holds at most %d sections", MAX_SECTIONS);
    for (int i = 0; i < count; i++)
        if (strlen(extras[i].tag) != TAG_SIZE || extras[i].tag[0] < 'a' || extras[i].tag[0] > 'z')
            return FAIL(error, CNN_ERROR_ARGUMENT,
                        "the tag '%s' is not four characters that start with a small letter",
                        extras[i].tag);
    return true;
}

bool cnn_file_write(const char *path, const graph *model, const cnn_section *extras,
                    int extra_count, cnn_error *error)
{
    if (!check_extras(extras, extra_count, error) || !graph_validate(model, error))
        return FAIL_IN(error, "cannot write %s", path);
    contents all = {model, .extras = extras, .section_count = MODEL_SECTION_COUNT + extra_count};
    sections_encode(model, all.encoded);
    bool ok = true;
    for (int i = 0; i < SECTION_DATA; i++)
        ok = ok && buffer_check(&all.encoded[i], error);
    buffer header = {0};
    ok = ok && make_header(&all, &header, error) && write_contents(path, &all, &header, error);
    buffer_free(&header);
    for (int i = 0; i < SECTION_DATA; i++)
        buffer_free(&all.encoded[i]);
    return ok;
}
