/* Ranks names by edit distance. */
#include "base/suggest.h"

#include "base/size.h"

#include <ctype.h>
#include <string.h>

enum {
    LONGEST_COMPARED = 96,
    EDIT = 2
};

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Long names differ at their ends, so that is the part that is kept. */
static const char *compared_part(const char *name)
{
    size_t length = strlen(name);
    return name + length - MIN(length, LONGEST_COMPARED);
}

/* Insertions, deletions, replacements and swaps of neighbours. Letter case does not count. */
static int edit_count(const char *a, const char *b)
{
    int a_length = (int)strlen(a), b_length = (int)strlen(b);
    int rows[3][LONGEST_COMPARED + 1] = {{0}};
    for (int i = 0; i <= a_length; i++) {
        int *row = rows[i % 3];
        const int *above = rows[(i + 2) % 3], *two_above = rows[(i + 1) % 3];
        row[0] = i;
        for (int j = 1; j <= b_length; j++) {
            row[j] = row[j - 1] + 1;
            if (i == 0)
                continue;
            row[j] = MIN(row[j], above[j] + 1);
            int replaced = above[j - 1] + !same_letter(a[i - 1], b[j - 1]);
            row[j] = MIN(row[j], replaced);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) &&
                same_letter(a[i - 2], b[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    return rows[a_length % 3][b_length];
}

void suggestions_offer(suggestions *nearest, const char *name)
{
    int distance = EDIT * edit_count(compared_part(nearest->typed), compared_part(name));
    /* A part of a name, such as its last scope, is worth an edit and a half. */
    if (strlen(nearest->typed) >= 3 && strcasestr(name, nearest->typed))
        distance = MIN(distance, EDIT + 1);

    int at = nearest->count;
    for (; at > 0 && nearest->distances[at - 1] > distance; at--) {
        if (at < MAX_SUGGESTIONS) {
            nearest->names[at] = nearest->names[at - 1];
            nearest->distances[at] = nearest->distances[at - 1];
        }
    }
    if (at < MAX_SUGGESTIONS) {
        nearest->names[at] = name;
        nearest->distances[at] = distance;
    }
    nearest->count = MIN(nearest->count + 1, MAX_SUGGESTIONS);
}

const char *suggestions_likely(const suggestions *nearest)
{
    int allowed = EDIT * (1 + (int)strlen(compared_part(nearest->typed)) / 4);
    return nearest->count && nearest->distances[0] <= allowed ? nearest->names[0] : NULL;
}

void suggestions_append(const suggestions *nearest, cnn_error *error)
{
    const char *lead = nearest->count > 1 ? "; the nearest names are" : "; the nearest name is";
    for (int i = 0; i < nearest->count; i++)
        error_append(error, "%s '%s'", i ? "," : lead, nearest->names[i]);
}
