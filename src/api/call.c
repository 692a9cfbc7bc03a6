/* What every public function does with its caller's arguments and surroundings. */
#include "api/call.h"

#include "base/size.h"

#include <stdint.h>
#include <string.h>

enum {
    LARGEST_OPTIONS = 4096 /* a larger size was never set */
};

bool options_copy(void *ours, size_t size, const void *theirs, cnn_error *error)
{
    memset(ours, 0, size);
    if (!theirs)
        return true;
    size_t given = *(const size_t *)theirs;
    if (given < sizeof given || given > LARGEST_OPTIONS)
        return FAIL(error, CNN_ERROR_ARGUMENT, "the options' size is not set; use CNN_OPTIONS");
    for (size_t i = size; i < given; i++)
        if (((const uint8_t *)theirs)[i])
            return FAIL(error, CNN_ERROR_UNSUPPORTED,
                        "an option is set that libcnn " CNN_VERSION " does not have");
    memcpy(ours, theirs, MIN(given, size));
    return true;
}

bool locale_enter(locale_t *before, cnn_error *error)
{
    locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    *before = plain ? uselocale(plain) : (locale_t)0;
    return plain || FAIL_MEMORY(error);
}

void locale_leave(locale_t before)
{
    if (before)
        freelocale(uselocale(before));
}

cnn_status status_return(bool succeeded, const cnn_error *failure, cnn_error *error)
{
    if (error && succeeded) {
        error->status = CNN_OK;
        error->message[0] = 0;
    } else if (error) {
        *error = *failure;
    }
    return succeeded ? CNN_OK : failure->status;
}
