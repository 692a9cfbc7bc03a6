/* Text as people save it: any line ends, a byte-order mark, UTF-16 from Windows. */
#ifndef BASE_TEXT_H
#define BASE_TEXT_H

#include "base/bytes.h"
#include "base/memory.h"
#include "base/progress.h"

typedef struct text_origin {
    const char *path;     /* for the warning */
    const char *encoding; /* a name that iconv knows, or NULL */
    const observer *watcher;
} text_origin;

/* A terminated copy in UTF-8 with "\n" line ends and no byte-order mark. Where no encoding is
 * named, UTF-16 is known by its mark, and what is not UTF-8 is taken as Windows-1252, with a
 * warning. Binary data is refused. */
char *text_decode_as(region *memory, bytes data, const text_origin *origin, cnn_error *error);

/* The same with no encoding named, and nobody to warn. */
char *text_decode(region *memory, bytes data, cnn_error *error);

/* The same for a file; messages name it. */
char *text_read_file(region *memory, const char *path, cnn_error *error);

/* Cuts the next line off `*rest`, in place. NULL at the end of the text. */
char *text_next_line(char **rest);

/* Removes white space and no-break spaces from both ends, in place. */
char *text_trim(char *text);

static inline bytes text_bytes(const char *text)
{
    return (bytes){(const uint8_t *)text, strlen(text)};
}

bool text_ends_with(const char *text, const char *end);
/* For qsort, on an array of strings. */
int text_compare(const void *a, const void *b);
/* Whether `word` is one of `words`, which have spaces between them. */
bool word_among(const char *word, const char *words);

/* The length of the UTF-8 character at `text`, or 0 if the bytes there are not a valid one. */
size_t utf8_next(const char *text, size_t size, uint32_t *code_point);
/* How many bytes at the start are valid UTF-8. */
size_t utf8_prefix(bytes data);
/* Writes a character in up to 4 bytes, and returns their end. */
char *utf8_put(char *to, uint32_t code_point);

#endif
