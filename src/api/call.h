/* What every public function does with its caller's arguments and surroundings. */
#ifndef API_CALL_H
#define API_CALL_H

#include "base/error.h"

#include <locale.h>
#include <stddef.h>

/* `REQUIRE(pointer, error)`: whether an argument is there. */
#define REQUIRE(argument, error)                                                                   \
    ((argument) != NULL || FAIL(error, CNN_ERROR_ARGUMENT, "%s: " #argument " is NULL", __func__))

/* Copies a caller's options, which may be NULL, shorter than ours, or longer with zeros there. */
bool options_copy(void *ours, size_t size, const void *theirs, cnn_error *error);

/* A later field must not land in what an older caller left as padding. */
#define ASSERT_ENDS_WITH(type, field)                                                              \
    _Static_assert(offsetof(type, field) + sizeof(((type *)NULL)->field) == sizeof(type),          \
                   #type " must end without padding")

/* Between these two the thread is in the "C" locale, so that files have decimal points whatever the
 * program has chosen. Leaving is harmless on a `*before` of 0, which is what a failure gives. */
bool locale_enter(locale_t *before, cnn_error *error);
void locale_leave(locale_t before);

/* Ends a public function: hands `failure` to the caller's `error`, which may be NULL. */
cnn_status status_return(bool succeeded, const cnn_error *failure, cnn_error *error);

#endif
