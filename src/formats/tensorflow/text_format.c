/* Parses the text form of protocol buffers. A field of NULL is one that the schema lacks: its value
 * is parsed, but not written. */
#include "formats/tensorflow/text_format.h"

#include "base/size.h"
#include "base/system.h"
#include "base/text.h"
#include "formats/listing/listing_type.h"
#include "formats/protobuf.h"

#include <locale.h>
#include <stdlib.h>

enum {
    MAX_NESTING = 100,
    REFERENCE_TYPE_OFFSET = 100, /* DT_FLOAT_REF is DT_FLOAT and this */
    MAX_QUOTED = 40,
};

typedef struct parser {
    const char *text, *at;
    buffer out;
    locale_t plain_locale; /* a decimal point is a point, whatever the host program has chosen */
    int depth;
    cnn_error *error;
} parser;

static bool fail_expected(const parser *in, const char *what)
{
    size_t line = 1;
    for (const char *at = in->text; at < in->at; at++)
        line += *at == '\n';
    if (!*in->at)
        return FAIL(in->error, CNN_ERROR_INVALID,
                    "line %zu: expected %s, but the text ends; the file may be truncated", line,
                    what);
    return FAIL(in->error, CNN_ERROR_INVALID, "line %zu: expected %s, not '%.*s'", line, what,
                (int)MIN(strcspn(in->at, "\n"), MAX_QUOTED), in->at);
}

/* Skips white space, no-break spaces and comments, and returns the next character. */
static char peek(parser *in)
{
    for (;;) {
        in->at += strspn(in->at, " \t\n\r\f\v");
        if (*in->at == '#')
            in->at += strcspn(in->at, "\n");
        else if (strncmp(in->at, "\xc2\xa0", 2) == 0)
            in->at += 2;
        else
            return *in->at;
    }
}

static bool accept(parser *in, char expected)
{
    if (peek(in) != expected)
        return false;
    in->at++;
    return true;
}

/* The length of the name or number that comes next. */
static size_t word_length(parser *in)
{
    peek(in);
    const char *end = in->at;
    while ((*end >= 'a' && *end <= 'z') || (*end >= 'A' && *end <= 'Z') ||
           (*end >= '0' && *end <= '9') || *end == '_' || *end == '.' || *end == '+' || *end == '-')
        end++;
    return (size_t)(end - in->at);
}

static bool word_is(const char *word, size_t length, const char *expected)
{
    return strlen(expected) == length && strncasecmp(word, expected, length) == 0;
}

/* The value of up to `most` digits. */
static uint8_t parse_digits(parser *in, int base, int most)
{
    static const char digits[] = "0123456789abcdef";
    int value = 0;
    for (int i = 0; i < most && *in->at; i++, in->at++) {
        const char *digit = memchr(digits, *in->at | ('a' - 'A'), (size_t)base);
        if (!digit)
            break;
        value = value * base + (int)(digit - digits);
    }
    return (uint8_t)value;
}

/* What follows a backslash. */
static uint8_t parse_escape(parser *in)
{
    static const char letters[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    if (*in->at >= '0' && *in->at <= '7')
        return parse_digits(in, 8, 3);
    char letter = *in->at++;
    if (letter == 'x' || letter == 'X')
        return parse_digits(in, 16, 2);
    const char *known = strchr(letters, letter);
    return (uint8_t)(known ? meanings[known - letters] : letter);
}

/* Strings that follow each other are one. */
static bool parse_string(parser *in, const text_field *field)
{
    size_t before = in->out.size, start = proto_begin(&in->out, field ? field->number : 1);
    for (char quote; (quote = peek(in)) == '"' || quote == '\''; in->at++) {
        for (in->at++; *in->at != quote;) {
            if (!*in->at || *in->at == '\n')
                return fail_expected(in, "a closing quote");
            char next = *in->at++;
            buffer_u8(&in->out, next == '\\' && *in->at ? parse_escape(in) : (uint8_t)next);
        }
    }
    if (field)
        proto_end(&in->out, start);
    else
        in->out.size = before;
    return true;
}

/* The number of a name such as DT_FLOAT, or 0 for a type that is newer than we know. */
static uint64_t type_number(const char *word, size_t length)
{
    size_t suffix = strlen("_REF");
    bool reference = length > suffix && word_is(word + length - suffix, suffix, "_REF");
    for (int type = TYPE_UNKNOWN + 1; type < TYPE_COUNT; type++)
        if (word_is(word, reference ? length - suffix : length,
                    listing_type_constant((listing_type)type)))
            return (uint64_t)type + (reference ? REFERENCE_TYPE_OFFSET : 0);
    return 0;
}

static bool parse_integer(parser *in, size_t length, uint32_t number)
{
    const char *word = in->at;
    uint64_t value = 0;
    if (word_is(word, length, "true") || word_is(word, length, "t")) {
        value = 1;
    } else if (strncasecmp(word, "DT_", strlen("DT_")) == 0) {
        value = type_number(word, length);
    } else if (!word_is(word, length, "false") && !word_is(word, length, "f")) {
        char *end;
        value = strtoull(word, &end, 0);
        if (end != word + length)
            return fail_expected(in, "a whole number");
    }
    proto_put_integer(&in->out, number, value);
    return true;
}

static bool parse_real(parser *in, size_t length, const text_field *field)
{
    char *end;
    if (field->kind == TEXT_FLOAT)
        proto_put_float(&in->out, field->number, strtof_l(in->at, &end, in->plain_locale));
    else
        proto_put_double(&in->out, field->number, strtod_l(in->at, &end, in->plain_locale));
    bool suffixed = end > in->at && (*end == 'f' || *end == 'F');
    return end + suffixed == in->at + length || fail_expected(in, "a number");
}

static bool parse_fields(parser *in, const text_field *message, char closer);

static bool parse_message(parser *in, const text_field *field)
{
    if (++in->depth > MAX_NESTING)
        return FAIL(in->error, CNN_ERROR_UNSUPPORTED, "the text is nested more than %d deep",
                    MAX_NESTING);
    char closer = *in->at++ == '{' ? '}' : '>';
    size_t start = field ? proto_begin(&in->out, field->number) : 0;
    if (!parse_fields(in, field ? field->message : NULL, closer))
        return false;
    if (field)
        proto_end(&in->out, start);
    in->at++;
    in->depth--;
    return true;
}

static bool parse_value(parser *in, const text_field *field)
{
    char first = peek(in);
    bool is_message = first == '{' || first == '<', is_string = first == '"' || first == '\'';
    if (field ? field->kind == TEXT_MESSAGE : is_message)
        return is_message ? parse_message(in, field) : fail_expected(in, "'{'");
    if (field ? field->kind == TEXT_STRING : is_string)
        return is_string ? parse_string(in, field) : fail_expected(in, "text in quotes");
    size_t length = word_length(in);
    if (length == 0)
        return fail_expected(in, "a value");
    if (field && !(field->kind == TEXT_INTEGER ? parse_integer(in, length, field->number)
                                               : parse_real(in, length, field)))
        return false;
    in->at += length;
    return true;
}

/* One value, or several in brackets. */
static bool parse_values(parser *in, const text_field *field)
{
    if (!accept(in, '['))
        return parse_value(in, field);
    while (!accept(in, ']')) {
        if (!parse_value(in, field))
            return false;
        accept(in, ',');
    }
    return true;
}

/* The name of an extension or of a packed message's type stands in brackets. */
static bool parse_name(parser *in, const text_field *message, const text_field **field)
{
    size_t length = word_length(in);
    if (*in->at == '[' && in->at[strcspn(in->at, "]\n")] == ']')
        length = strcspn(in->at, "]") + 1;
    if (length == 0)
        return fail_expected(in, in->depth > 0 ? "a field or a closing bracket" : "a field");
    while (message && message->name && !word_is(in->at, length, message->name))
        message++;
    *field = message && message->name ? message : NULL;
    in->at += length;
    return true;
}

static bool parse_fields(parser *in, const text_field *message, char closer)
{
    while (peek(in) != closer) {
        const text_field *field = NULL;
        if (!parse_name(in, message, &field))
            return false;
        if (!accept(in, ':') && !strchr("{<[", *in->at))
            return fail_expected(in, "':' or '{'");
        if (!parse_values(in, field))
            return false;
        while (accept(in, ',') || accept(in, ';'))
            continue;
    }
    return true;
}

bool text_to_wire(bytes text, const text_field *message, region *memory, bytes *wire,
                  cnn_error *error)
{
    region scratch = {0};
    parser in = {.text = text_decode(&scratch, text, error), .error = error};
    in.at = in.text;
    in.plain_locale = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    bool ok = in.text && (in.plain_locale || FAIL_MEMORY(error)) &&
              parse_fields(&in, message, '\0') && buffer_check(&in.out, error);
    *wire = (bytes){0};
    if (ok && in.out.size > 0) {
        *wire = (bytes){region_copy(memory, in.out.data, in.out.size, error), in.out.size};
        ok = wire->data != NULL;
    }
    if (in.plain_locale)
        freelocale(in.plain_locale);
    buffer_free(&in.out);
    region_free(&scratch);
    return ok;
}
