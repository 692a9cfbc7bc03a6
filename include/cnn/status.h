/* How every function of the library reports failure. */
#ifndef CNN_STATUS_H
#define CNN_STATUS_H

/* Marks the functions that the shared library exports. */
#if defined(__GNUC__)
#define CNN_API __attribute__((visibility("default")))
#else
#define CNN_API
#endif

/* The kind of a failure. The numbers never change; later releases may add more. */
typedef enum cnn_status {
    CNN_OK = 0,
    CNN_ERROR_ARGUMENT = 1,    /* the caller asked for something that makes no sense */
    CNN_ERROR_IO = 2,          /* a file could not be found, read or written */
    CNN_ERROR_INVALID = 3,     /* a file or model is damaged, or is something else */
    CNN_ERROR_UNSUPPORTED = 4, /* valid, but beyond this library or its stated limits */
    CNN_ERROR_CPU = 5,         /* this machine lacks the requested back end */
    CNN_ERROR_MEMORY = 6,      /* out of memory */
    CNN_ERROR_DIVERGED = 7,    /* the training loss is no longer finite */
    CNN_ERROR_CANCELLED = 8    /* a progress callback asked to stop */
} cnn_status;

/* A failure: its kind, and a message that names the cause and, where there is one, the remedy. */
typedef struct cnn_error {
    cnn_status status;
    char message[2048];
} cnn_error;

#endif
