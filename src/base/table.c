/* CSV as RFC 4180 has it, and as people save it. Cells are cut out of the text in place. */
#include "base/table.h"

#include "base/size.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

enum {
    SAMPLED_LINES = 250 /* enough to outvote any titles */
};

/* How many of the first lines have `delimiter` outside quotes. */
static int count_lines_with(const char *text, char delimiter)
{
    int lines = 0, count = 0;
    bool quoted = false, found = false;
    for (const char *at = text; *at && lines < SAMPLED_LINES; at++) {
        quoted ^= *at == '"';
        found |= !quoted && *at == delimiter;
        if (*at == '\n' || !at[1]) {
            lines += at > text && at[-1] != '\n';
            count += found;
            quoted = found = false;
        }
    }
    return count;
}

static char guess_delimiter(const char *text)
{
    /* In a tie the earlier wins: names hold commas more often than they hold tabs. */
    char best = ' ';
    int most = count_lines_with(text, ' ') / 2;
    for (const char *delimiter = "\t;|,"; *delimiter; delimiter++) {
        int count = count_lines_with(text, *delimiter);
        if (count > most) {
            most = count;
            best = *delimiter;
        }
    }
    return best;
}

bool table_begin(table *text, bytes contents, const text_origin *origin, cnn_error *error)
{
    *text = (table){.line = 1};
    text->rest = text_decode_as(&text->memory, contents, origin, error);
    if (text->rest) {
        text->delimiter = guess_delimiter(text->rest);
        text->end = text->rest + strlen(text->rest);
    }
    return text->rest != NULL;
}

void table_close(table *text)
{
    region_free(&text->memory);
}

/* Moves a quoted cell's contents to `cell`, and returns their end; NULL if it is never closed. */
static char *unquote(table *text, char *cell)
{
    for (char *from = text->rest + 1; *from; from++) {
        if (*from == '"' && *++from != '"') {
            text->rest = from;
            return cell;
        }
        text->line += *from == '\n';
        *cell++ = *from;
    }
    return NULL;
}

/* Sets `*more` if the row goes on. */
static char *next_cell(table *text, bool *more)
{
    while (*text->rest == ' ')
        text->rest++;
    char *cell = text->rest, *end = *cell == '"' ? unquote(text, cell) : cell;
    if (!end)
        return NULL;
    while (*text->rest && *text->rest != '\n' && *text->rest != text->delimiter)
        *end++ = *text->rest++;
    *more = *text->rest == text->delimiter;
    text->line += *text->rest == '\n';
    text->rest += *text->rest != 0;
    *end = 0;
    return text_trim(cell);
}

bool table_next(table *text, table_row *row, cnn_error *error)
{
    for (row->count = 0; !row->count && *text->rest;) {
        row->line = text->line;
        /* "# " begins a comment; a bare # may begin a name. */
        if (text->rest[0] == '#' && text->rest[1] == ' ') {
            text_next_line(&text->rest);
            text->line++;
            continue;
        }
        bool more = true;
        for (size_t column = 0; more; column++) {
            char *cell = next_cell(text, &more);
            if (!cell)
                return FAIL(error, CNN_ERROR_INVALID, "line %zu: a quotation mark is never closed",
                            row->line);
            if (column >= row->capacity && !memory_reserve((void *)&row->cells, &row->capacity,
                                                           column + 1, sizeof cell, error))
                return false;
            row->cells[column] = cell;
            row->count = *cell ? column + 1 : row->count;
        }
    }
    return true;
}

void table_row_free(table_row *row)
{
    free((void *)row->cells);
    *row = (table_row){0};
}

const char *table_cell(const table_row *row, ptrdiff_t column)
{
    return column >= 0 && (size_t)column < row->count ? row->cells[column] : "";
}

bool cell_number(const char *cell, double *value)
{
    /* Not strtod, which follows the locale and is slow for the millions of cells in a table. */
    const char *at = cell + (*cell == '-' || *cell == '+');
    double digits = 0;
    int exponent = 0;
    if (!isdigit((unsigned char)*at))
        return false;
    for (; isdigit((unsigned char)*at); at++)
        digits = digits * 10 + (*at - '0');
    if (*at == '.' || *at == ',')
        for (at++; isdigit((unsigned char)*at); at++, exponent--)
            digits = digits * 10 + (*at - '0');
    if (tolower((unsigned char)at[0]) == 'e' && (at[1] == '+' || at[1] == '-') &&
        isdigit((unsigned char)at[2]) && isdigit((unsigned char)at[3])) {
        exponent += (at[1] == '-' ? -1 : 1) * (10 * (at[2] - '0') + (at[3] - '0'));
        at += 4;
    }
    *value = (*cell == '-' ? -digits : digits) * (exponent ? pow(10, exponent) : 1);
    return !*at;
}

int cell_mark(const char *cell)
{
    double value;
    if (cell_number(cell, &value))
        return value == 1 ? 1 : value == 0 ? 0 : -1;
    return strcasecmp(cell, "true") == 0 ? 1 : !*cell || strcasecmp(cell, "false") == 0 ? 0 : -1;
}
