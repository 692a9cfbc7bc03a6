/* Setting errors. A function that can fail takes a cnn_error last, never NULL, and returns false
 * or NULL after filling it in. Messages start in lower case and have no final full stop. */
#ifndef BASE_ERROR_H
#define BASE_ERROR_H

#include <cnn/status.h>
#include <stdbool.h>

#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first), nonnull(text)))

void error_set(cnn_error *error, cnn_status status, const char *format, ...) PRINTF_LIKE(3, 4);

/* Puts "CONTEXT: " before the message, to name the file or node that a callee did not know. */
void error_prefix(cnn_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds text to the end of the message. */
void error_append(cnn_error *error, const char *format, ...) PRINTF_LIKE(2, 3);

static inline bool error_result(void)
{
    return false;
}

/* `return FAIL(error, status, ...)`. Macros, so that analysers see that the value is false. */
#define FAIL(...) (error_set(__VA_ARGS__), error_result())
#define FAIL_IN(...) (error_prefix(__VA_ARGS__), error_result())
#define FAIL_MEMORY(error) FAIL(error, CNN_ERROR_MEMORY, "out of memory")

#endif
