/* Takes names apart. Bytes beyond ASCII count as letters. */
#include "datasets/readers/names.h"

#include "base/path.h"
#include "base/size.h"
#include "image/decode.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

static const char SEPARATORS[] = "._- (#", DIGITS[] = "0123456789";

static bool is_word(const char *text, size_t length, const char *word)
{
    return strlen(word) == length && strncasecmp(text, word, length) == 0;
}

/* Each role's in the order of preference. A `weak` word yields to any other, as in dev_train. */
static const struct {
    const char *word;
    name_role role;
    bool weak;
} ROLE_WORDS[] = {
    {"train", ROLE_TRAIN},
    {"training", ROLE_TRAIN},
    {"trainset", ROLE_TRAIN},
    {"val", ROLE_VALIDATION},
    {"valid", ROLE_VALIDATION},
    {"validation", ROLE_VALIDATION},
    {"dev", ROLE_VALIDATION, true},
    {"eval", ROLE_VALIDATION, true},
    {"test", ROLE_TEST},
    {"testing", ROLE_TEST},
    {"testset", ROLE_TEST},
};

size_t role_exactness(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(ROLE_WORDS); i++)
        if (strcasecmp(name, ROLE_WORDS[i].word) == 0)
            return COUNT_OF(ROLE_WORDS) - i;
    return 0;
}

name_role role_of_name(const char *name)
{
    name_role role = ROLE_NONE;
    while (*name) {
        /* A word ends at a capital that follows a small letter, too, as in trainLabels. */
        size_t length = 0;
        while (isalpha((unsigned char)name[length]) &&
               !(length && isupper((unsigned char)name[length]) &&
                 islower((unsigned char)name[length - 1])))
            length++;
        for (size_t i = 0; i < COUNT_OF(ROLE_WORDS); i++) {
            if (!is_word(name, length, ROLE_WORDS[i].word))
                continue;
            role = ROLE_WORDS[i].role;
            if (!ROLE_WORDS[i].weak)
                return role;
        }
        name += MAX(length, 1);
    }
    return role;
}

/* What cameras and programs call their files. */
static bool is_generic(const char *name)
{
    static const char *const words[] = {"img",      "image",    "images", "dsc", "dscn",
                                        "dscf",     "pxl",      "photo",  "pic", "screenshot",
                                        "download", "untitled", "frame"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (strcasecmp(name, words[i]) == 0)
            return true;
    return false;
}

/* The length of what stands before the file's number; 0 if it has none. */
static size_t length_before_number(const char *stem)
{
    size_t leading = strspn(stem, DIGITS);
    if (leading && stem[leading] && strchr(SEPARATORS, stem[leading]))
        return leading;
    for (size_t at = strcspn(stem, SEPARATORS); stem[at]; at += strcspn(stem + at, SEPARATORS)) {
        size_t gap = strspn(stem + at, SEPARATORS);
        if (isdigit((unsigned char)stem[at + gap]))
            return at;
        at += gap;
    }
    size_t first_digit = strcspn(stem, DIGITS), first_separator = strcspn(stem, SEPARATORS);
    if (stem[first_digit])
        return first_digit;
    return stem[first_separator] ? first_separator : 0;
}

bool class_in_name(const char *file_name, naming scheme, char class_name[NAME_SIZE])
{
    char stem[NAME_SIZE];
    size_t length = strlen(file_name) -
                    (image_has_extension(file_name) ? strlen(path_extension(file_name)) : 0);
    snprintf(stem, sizeof stem, "%.*s", (int)length, file_name);
    const char *begin = stem;
    if (scheme == CLASS_FIRST) {
        length = length_before_number(stem);
    } else {
        size_t number = strspn(stem, DIGITS), gap = strspn(stem + number, SEPARATORS);
        begin += number + gap;
        length = number && gap ? strlen(begin) : 0;
    }
    snprintf(class_name, NAME_SIZE, "%.*s", (int)length, begin);
    return length && !is_generic(class_name);
}
