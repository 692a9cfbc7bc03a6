/* Reading FlatBuffers. A table starts with the signed distance back to its vtable. That holds its
 * own size, the table's size, and then each field's place in the table, or 0: all 16 bits wide. */
#include "formats/tflite/flatbuffer.h"

enum {
    VTABLE_HEADER = 4,
    VISITS_PER_BYTE = 16
};

static bool refuse(flat_reader *in, const char *fault)
{
    if (!in->fault)
        in->fault = fault;
    return false;
}

static bool reach(flat_reader *in, uint64_t at, uint64_t size, size_t alignment)
{
    if (in->fault)
        return false;
    if (at > in->file.size || size > in->file.size - at)
        return refuse(in, "it refers to data beyond its end");
    if (at % alignment != 0)
        return refuse(in, "it holds a misaligned offset");
    if (size > in->budget)
        return refuse(in, "it refers to the same data too many times");
    in->budget -= size;
    return true;
}

/* Where the offset at `at` leads, or 0. There is at least a word to read there. */
static size_t follow(flat_reader *in, size_t at)
{
    if (!reach(in, at, FLAT_WORD, FLAT_WORD))
        return 0;
    uint64_t target = (uint64_t)at + load_u32(in->file.data + at);
    if (target == at) {
        refuse(in, "it holds an offset of zero");
        return 0;
    }
    return reach(in, target, FLAT_WORD, FLAT_WORD) ? (size_t)target : 0;
}

static flat_table table_behind(flat_reader *in, size_t link)
{
    size_t at = follow(in, link);
    if (!at)
        return (flat_table){0};
    uint64_t vtable = (uint64_t)((int64_t)at - (int32_t)load_u32(in->file.data + at));
    if (!reach(in, vtable, sizeof(uint16_t), sizeof(uint16_t)))
        return (flat_table){0};
    size_t size = load_u16(in->file.data + vtable);
    if (!reach(in, vtable + size, 0, sizeof(uint16_t)))
        return (flat_table){0};
    return (flat_table){at, (size_t)vtable, size};
}

/* The position of a field, or 0. */
static size_t field(const flat_reader *in, flat_table table, int slot)
{
    size_t entry = VTABLE_HEADER + (size_t)slot * sizeof(uint16_t);
    if (entry >= table.vtable_size)
        return 0;
    size_t place = load_u16(in->file.data + table.vtable + entry);
    return place ? table.at + place : 0;
}

flat_table flat_open(flat_reader *in, bytes file)
{
    *in = (flat_reader){.file = file, .budget = (uint64_t)file.size * VISITS_PER_BYTE};
    return table_behind(in, 0);
}

uint64_t flat_number(flat_reader *in, flat_table table, int slot, size_t size, uint64_t absent)
{
    size_t at = field(in, table, slot);
    if (!at || !reach(in, at, size, size))
        return absent;
    uint64_t value = 0;
    memcpy(&value, in->file.data + at, size);
    return value;
}

flat_table flat_child(flat_reader *in, flat_table table, int slot)
{
    size_t link = field(in, table, slot);
    return link ? table_behind(in, link) : (flat_table){0};
}

flat_vector flat_list(flat_reader *in, flat_table table, int slot, size_t size)
{
    size_t link = field(in, table, slot);
    size_t at = link ? follow(in, link) : 0;
    if (!at)
        return (flat_vector){0};
    uint32_t count = load_u32(in->file.data + at);
    if (!reach(in, at + FLAT_WORD, (uint64_t)count * size, 1))
        return (flat_vector){0};
    return (flat_vector){in->file.data + at + FLAT_WORD, count};
}

flat_table flat_item(flat_reader *in, flat_vector tables, size_t index)
{
    if (index >= tables.count)
        return (flat_table){0};
    return table_behind(in, (size_t)(tables.data - in->file.data) + index * FLAT_WORD);
}

const char *flat_text(flat_reader *in, flat_table table, int slot)
{
    flat_vector text = flat_list(in, table, slot, 1);
    if (!text.data || !reach(in, (size_t)(text.data - in->file.data) + text.count, 1, 1))
        return "";
    if (text.data[text.count] != 0) {
        refuse(in, "it holds text with no end");
        return "";
    }
    return (const char *)text.data;
}
