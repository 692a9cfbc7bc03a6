/* Release numbers of TensorFlow and LiteRT as text. */
#include "check/rules.h"

#include <stdlib.h>
#include <strings.h>

enum {
    PART_LIMIT = RELEASE(0, 1, 0)
};

release_text release_format(int release)
{
    release_text result;
    snprintf(result.text, sizeof result.text, "%d.%d.%d", release / RELEASE(1, 0, 0),
             release / PART_LIMIT % PART_LIMIT, release % PART_LIMIT);
    return result;
}

bool release_parse(const char *text, int *release, cnn_error *error)
{
    int parts[3] = {0};
    int count = 0;
    const char *at = text + strspn(text, " ");
    at += *at == 'v' || *at == 'V' || *at == 'r';
    while (count < 3 && *at >= '0' && *at <= '9') {
        char *end;
        long part = strtol(at, &end, 10);
        if (part >= PART_LIMIT)
            break;
        parts[count++] = (int)part;
        at = end + (*end == '.' && count < 3);
    }
    /* Build files also have "1.13.+", "2.4.0-rc1" and "1.4.0rc0". */
    bool ends = at[strspn(at, " ")] == '\0' || strchr("-+", *at) || strncasecmp(at, "rc", 2) == 0;
    *release = RELEASE(parts[0], parts[1], parts[2]);
    if (count < 2 || !ends || *release == ANY_RELEASE)
        return FAIL(error, CNN_ERROR_ARGUMENT, "'%s' is not a release such as 1.13 or 2.4.1", text);
    return true;
}
