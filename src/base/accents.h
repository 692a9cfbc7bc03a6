/* One spelling for letters that Unicode can write in two ways. macOS stores the "é" of a folder's
 * name as "e" and an accent, where most other systems have one character. */
#ifndef BASE_ACCENTS_H
#define BASE_ACCENTS_H

#include "base/memory.h"

/* A copy in which Latin, Greek, Cyrillic, kana and Hangul letters are joined with their marks. */
char *accents_compose(region *memory, const char *text, cnn_error *error);

#endif
