/* Turns the bytes of a text file into UTF-8 lines. */
#include "base/text.h"

#include "base/buffer.h"
#include "base/file.h"

#include <ctype.h>
#include <errno.h>
#include <iconv.h>

#define LEGACY_ENCODING "WINDOWS-1252"
#define TEXT_REMEDY                                                                                \
    "save it as UTF-8 (in Excel, as CSV UTF-8), or name its encoding with --encoding"

#define HIGH_BITS 0x8080808080808080U

enum {
    MOST_UTF8_BYTES = 4,
    BYTES_A_REPORT = 1 << 24,
};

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

size_t utf8_prefix(bytes data)
{
    uint32_t ignored;
    size_t at = 0;
    for (size_t length = 1; length && at < data.size; at += length)
        length = data.size - at >= sizeof(uint64_t) && !(load_u64(data.data + at) & HIGH_BITS)
                     ? sizeof(uint64_t)
                     : utf8_next((const char *)data.data + at, data.size - at, &ignored);
    return at;
}

static size_t line_of(const void *text, size_t offset)
{
    size_t line = 1;
    for (size_t at = 0; at < offset; at++)
        line += ((const char *)text)[at] == '\n';
    return line;
}

/* Windows reads the five bytes that its code page 1252 leaves undefined as the characters of their
 * numbers, where iconv stops. Doing as Windows does keeps any two texts apart. */
static bool convert(bytes data, const char *encoding, buffer *out, cnn_error *error)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    if ((intptr_t)converter == -1)
        return FAIL(error, CNN_ERROR_UNSUPPORTED,
                    "this system has no encoding '%s'; 'iconv --list' shows those that it has",
                    encoding);
    char *from = (char *)data.data;
    size_t left = data.size;
    bool ok = true;
    for (bool ended = false; ok && !ended;) {
        char piece[1 << 12], *to = piece;
        size_t room = sizeof piece - MOST_UTF8_BYTES;
        ended = !left; /* a last call, without input, gives what the converter has held back */
        ok = iconv(converter, ended ? NULL : &from, &left, &to, &room) != (size_t)-1 ||
             errno == E2BIG;
        if (!ok && strcmp(encoding, LEGACY_ENCODING) == 0) {
            to = utf8_put(to, (uint8_t)*from++);
            left--;
            ok = true;
        }
        buffer_append(out, piece, (size_t)(to - piece));
    }
    iconv_close(converter);
    return buffer_check(out, error) &&
           (ok || FAIL(error, CNN_ERROR_INVALID, "line %zu is not text in %s; " TEXT_REMEDY,
                       line_of(out->data, out->size), encoding));
}

static char *copy_lines(region *memory, bytes data, const observer *watcher, cnn_error *error)
{
    if (data.size && memchr(data.data, 0, data.size)) {
        error_set(error, CNN_ERROR_INVALID, "this is binary data, not text; save it as UTF-8 text");
        return NULL;
    }
    char *text = region_new(memory, data.size + 1, 1, error);
    size_t length = 0;
    for (size_t at = bytes_match(data, 0, "\xef\xbb\xbf") ? 3 : 0; text && at < data.size; at++) {
        if ((at + 1) % BYTES_A_REPORT == 0 &&
            !observer_progress(watcher, "reading", at, data.size, "bytes", error))
            return NULL;
        if (data.data[at] != '\r')
            text[length++] = (char)data.data[at];
        else if (!bytes_match(data, at + 1, "\n"))
            text[length++] = '\n';
    }
    return text;
}

char *text_decode_as(region *memory, bytes data, const text_origin *origin, cnn_error *error)
{
    bool wide = bytes_match(data, 0, "\xff\xfe") || bytes_match(data, 0, "\xfe\xff");
    const char *encoding = origin->encoding ? origin->encoding : wide ? "UTF-16" : NULL;
    size_t valid = utf8_prefix(data);
    if (valid == data.size && (!encoding || bytes_match(data, 0, "\xef\xbb\xbf")))
        return copy_lines(memory, data, origin->watcher, error);
    buffer converted = {0};
    char *text =
        convert(data, encoding ? encoding : LEGACY_ENCODING, &converted, error)
            ? copy_lines(memory, (bytes){converted.data, converted.size}, origin->watcher, error)
            : NULL;
    buffer_free(&converted);
    if (text && !encoding)
        observer_notice(origin->watcher, NOTICE_WARNING,
                        "%s: line %zu is not UTF-8, so the text is taken as Windows-1252, which "
                        "suits only western European languages; " TEXT_REMEDY,
                        origin->path, line_of(data.data, valid));
    return text;
}

char *text_decode(region *memory, bytes data, cnn_error *error)
{
    return text_decode_as(memory, data, &(text_origin){""}, error);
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

bool word_among(const char *word, const char *words)
{
    size_t length = strlen(word);
    if (length == 0 || strchr(word, ' '))
        return false;
    for (const char *at = strstr(words, word); at; at = strstr(at + length, word))
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || at[length] == '\0'))
            return true;
    return false;
}

int text_compare(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool text_ends_with(const char *text, const char *end)
{
    size_t length = strlen(text), wanted = strlen(end);
    return length >= wanted && strcmp(text + length - wanted, end) == 0;
}
