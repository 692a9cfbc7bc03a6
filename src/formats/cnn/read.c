/* Finds and verifies the sections of a .cnn file. */
#include "formats/cnn/layout.h"

#include "base/checksum.h"
#include "base/size.h"

#include <inttypes.h>

const char model_section_tags[MODEL_SECTION_COUNT][TAG_SIZE + 1] = {"GRPH", "LABL", "PREP", "PROP",
                                                                    "DATA"};

uint32_t header_checksum(const uint8_t *start, size_t table_size)
{
    return crc32c(crc32c(0, start, HEADER_CHECKSUM_AT), start + HEADER_SIZE, table_size);
}

static bool damaged(const char *how, cnn_error *error)
{
    return FAIL(error, CNN_ERROR_INVALID, "the file is damaged: %s; copy or export it again", how);
}

static bool check_header(bytes file, cnn_error *error)
{
    if (!bytes_match(file, 0, CNN_FILE_MAGIC))
        return FAIL(error, CNN_ERROR_INVALID, "not a .cnn model or checkpoint");
    if (file.size < HEADER_SIZE)
        return damaged("it is truncated within its header", error);
    uint32_t version = load_u32(file.data + VERSION_AT);
    if (version > CNN_FILE_VERSION)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "the file has format version %" PRIu32 ", and cnn " CNN_VERSION
                    " reads up to version %d; use a newer cnn",
                    version, CNN_FILE_VERSION);
    uint32_t count = load_u32(file.data + SECTION_COUNT_AT);
    if (count < MODEL_SECTION_COUNT || count > MAX_SECTIONS)
        return damaged("its number of sections is impossible", error);
    size_t table_size = (size_t)count * ENTRY_SIZE;
    if (table_size > file.size - HEADER_SIZE)
        return damaged("it is truncated within its table of sections", error);
    if (header_checksum(file.data, table_size) != load_u32(file.data + HEADER_CHECKSUM_AT))
        return damaged("its header fails its checksum", error);
    uint64_t size = load_u64(file.data + FILE_SIZE_AT);
    return size == file.size || FAIL(error, CNN_ERROR_INVALID,
                                     "the file is %s: it has %zu bytes and should have %" PRIu64
                                     "; copy or export it again",
                                     size > file.size ? "truncated" : "damaged", file.size, size);
}

static const uint8_t *table_entry(bytes file, size_t index)
{
    return file.data + HEADER_SIZE + index * ENTRY_SIZE;
}

static bytes entry_contents(bytes file, const uint8_t *entry)
{
    return (bytes){file.data + (size_t)load_u64(entry + ENTRY_OFFSET_AT),
                   (size_t)load_u64(entry + ENTRY_LENGTH_AT)};
}

/* Sections follow each other with nothing but zeros between, so no byte goes unchecked. */
static bool check_section(bytes file, const uint8_t *entry, size_t *position, cnn_error *error)
{
    size_t start = round_up(*position, SECTION_ALIGNMENT);
    if (load_u64(entry + ENTRY_OFFSET_AT) != start || start > file.size ||
        load_u64(entry + ENTRY_LENGTH_AT) > file.size - start)
        return damaged("a section is out of place", error);
    for (size_t at = *position; at < start; at++)
        if (file.data[at])
            return damaged("the padding between its sections has changed", error);
    bytes section = entry_contents(file, entry);
    *position = start + section.size;
    return crc32c(0, section.data, section.size) == load_u32(entry + ENTRY_CHECKSUM_AT) ||
           FAIL(error, CNN_ERROR_INVALID,
                "the file is damaged: section %.4s fails its checksum; copy or export it again",
                (const char *)entry);
}

static bool find_sections(bytes file, bytes sections[MODEL_SECTION_COUNT], cnn_error *error)
{
    size_t count = load_u32(file.data + SECTION_COUNT_AT);
    size_t position = HEADER_SIZE + count * ENTRY_SIZE;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *entry = table_entry(file, i);
        if (!check_section(file, entry, &position, error))
            return false;
        if (i < MODEL_SECTION_COUNT && memcmp(entry, model_section_tags[i], TAG_SIZE) == 0)
            sections[i] = entry_contents(file, entry);
        else if (i < MODEL_SECTION_COUNT || entry[0] < 'a' || entry[0] > 'z')
            return FAIL(error, CNN_ERROR_UNSUPPORTED,
                        "the file has a section %.4s that cnn " CNN_VERSION
                        " does not know; use a newer cnn",
                        (const char *)entry);
    }
    return position == file.size || damaged("there are bytes after its last section", error);
}

graph *cnn_file_parse(bytes contents, cnn_error *error)
{
    bytes sections[MODEL_SECTION_COUNT];
    if (!check_header(contents, error) || !find_sections(contents, sections, error))
        return NULL;
    graph *model = graph_new(error);
    if (model && sections_decode(sections, model, error))
        return model;
    graph_free(model);
    return NULL;
}

bool cnn_file_section(const graph *model, const char *tag, bytes *contents)
{
    bytes file = model->file.contents;
    size_t count =
        bytes_match(file, 0, CNN_FILE_MAGIC) ? load_u32(file.data + SECTION_COUNT_AT) : 0;
    for (size_t i = 0; i < count; i++) {
        if (strncmp((const char *)table_entry(file, i), tag, TAG_SIZE) == 0) {
            *contents = entry_contents(file, table_entry(file, i));
            return true;
        }
    }
    return false;
}
