/* Turns the bytes of a text file into UTF-8 lines. */
#include "base/text.h"

#include "base/buffer.h"
#include "base/file.h"

#include <ctype.h>

size_t utf8_next(const char *text, size_t size, uint32_t *code_point)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    const uint8_t *in = (const uint8_t *)text;
    if (!size || (in[0] & 0xc0) == 0x80 || in[0] > 0xf4)
        return 0;
    size_t length = 1 + (in[0] >= 0xc0) + (in[0] >= 0xe0) + (in[0] >= 0xf0);
    uint32_t value = length == 1 ? in[0] : in[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if (i >= size || (in[i] & 0xc0) != 0x80)
            return 0;
        value = value << 6 | (in[i] & 0x3f);
    }
    *code_point = value;
    bool valid = value >= smallest[length] && value <= 0x10ffff && value >> 11 != 0xd800 >> 11;
    return valid ? length : 0;
}

char *utf8_put(char *to, uint32_t code_point)
{
    int following = (code_point >= 0x80) + (code_point >= 0x800) + (code_point >= 0x10000);
    uint32_t lead = following ? 0xff80U >> following : 0;
    *to++ = (char)(lead | code_point >> (6 * following));
    while (following--)
        *to++ = (char)(0x80 | ((code_point >> (6 * following)) & 0x3f));
    return to;
}

static void append_utf8(buffer *out, uint32_t code_point)
{
    char letter[4];
    buffer_append(out, letter, (size_t)(utf8_put(letter, code_point) - letter));
}

static void append_utf16(buffer *out, bytes data)
{
    uint16_t (*unit)(const void *) = data.data[0] == 0xff ? load_u16 : load_big_u16;
    for (size_t at = 2; at + 2 <= data.size; at += 2) {
        uint32_t value = unit(data.data + at);
        uint32_t low = at + 4 <= data.size ? unit(data.data + at + 2) : 0;
        if ((value & 0xfc00) == 0xd800 && (low & 0xfc00) == 0xdc00) {
            value = 0x10000 + ((value & 0x3ff) << 10 | (low & 0x3ff));
            at += 2;
        }
        append_utf8(out, (value & ~0x7ffU) == 0xd800 ? 0xfffd : value);
    }
}

static void append_windows_1252(buffer *out, bytes data)
{
    /* Only bytes 0x80 to 0x9f differ from their code points. */
    static const uint16_t special[32] = {
        0x20ac, 0xfffd, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021, 0x02c6, 0x2030, 0x0160,
        0x2039, 0x0152, 0xfffd, 0x017d, 0xfffd, 0xfffd, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022,
        0x2013, 0x2014, 0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0xfffd, 0x017e, 0x0178};
    for (size_t at = 0; at < data.size; at++) {
        uint8_t byte = data.data[at];
        append_utf8(out, byte >> 5 == 4 ? special[byte & 31] : byte);
    }
}

static bool is_utf8(bytes data)
{
    uint32_t ignored;
    size_t length = 1;
    for (size_t at = 0; length && at < data.size; at += length)
        length = data.data[at] < 0x80
                     ? 1
                     : utf8_next((const char *)data.data + at, data.size - at, &ignored);
    return length != 0;
}

static char *copy_lines(region *memory, bytes data, cnn_error *error)
{
    if (data.size && memchr(data.data, 0, data.size)) {
        error_set(error, CNN_ERROR_INVALID, "this is binary data, not text; save it as UTF-8 text");
        return NULL;
    }
    char *text = region_new(memory, data.size + 1, 1, error);
    size_t length = 0;
    for (size_t at = bytes_match(data, 0, "\xef\xbb\xbf") ? 3 : 0; text && at < data.size; at++) {
        if (data.data[at] != '\r')
            text[length++] = (char)data.data[at];
        else if (!bytes_match(data, at + 1, "\n"))
            text[length++] = '\n';
    }
    return text;
}

char *text_decode(region *memory, bytes data, cnn_error *error)
{
    buffer converted = {0};
    if (bytes_match(data, 0, "\xff\xfe") || bytes_match(data, 0, "\xfe\xff"))
        append_utf16(&converted, data);
    else if (is_utf8(data) || memchr(data.data, 0, data.size))
        return copy_lines(memory, data, error);
    else
        append_windows_1252(&converted, data);
    char *text = buffer_check(&converted, error)
                     ? copy_lines(memory, (bytes){converted.data, converted.size}, error)
                     : NULL;
    buffer_free(&converted);
    return text;
}

char *text_read_file(region *memory, const char *path, cnn_error *error)
{
    mapped_file file;
    if (!file_map(path, &file, error))
        return NULL;
    char *text = text_decode(memory, file.contents, error);
    if (!text)
        error_prefix(error, "%s", path);
    file_unmap(&file);
    return text;
}

char *text_next_line(char **rest)
{
    char *line = *rest;
    if (!*line)
        return NULL;
    char *end = line + strcspn(line, "\n");
    *rest = *end ? end + 1 : end;
    *end = 0;
    return line;
}

static bool is_no_break_space(const char *text)
{
    return text[0] == '\xc2' && text[1] == '\xa0';
}

char *text_trim(char *text)
{
    while (isspace((unsigned char)*text) || is_no_break_space(text))
        text += is_no_break_space(text) ? 2 : 1;
    for (size_t end = strlen(text);;) {
        text[end] = 0;
        if (end >= 1 && isspace((unsigned char)text[end - 1]))
            end--;
        else if (end >= 2 && is_no_break_space(text + end - 2))
            end -= 2;
        else
            return text;
    }
}

bool text_ends_with(const char *text, const char *end)
{
    size_t length = strlen(text), wanted = strlen(end);
    return length >= wanted && strcmp(text + length - wanted, end) == 0;
}
