/* MD5, the checksum that the makers of the named data sets publish. */
#ifndef DATASETS_MD5_H
#define DATASETS_MD5_H

#include "base/bytes.h"

enum {
    MD5_TEXT_SIZE = 33
};

/* In lower-case hexadecimal. */
void md5_text(bytes data, char text[MD5_TEXT_SIZE]);

#endif
