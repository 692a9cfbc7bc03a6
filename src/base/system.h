/* The calls that differ between Linux, macOS, Android and their C libraries. What the kernel tells
 * of the hardware and of this process's limits is in machine.h. */
#ifndef BASE_SYSTEM_H
#define BASE_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/stat.h>
#ifdef __APPLE__
#include <crt_externs.h>
#include <xlocale.h> /* for strtod_l */
#define environ (*_NSGetEnviron())
#endif

/* When the file's contents last changed, in nanoseconds since 1970. */
uint64_t system_modified(const struct stat *status);

/* The same for the last change of its contents, name or owner, which no program can set back. */
uint64_t system_changed(const struct stat *status);

/* The cores that this process may run on; at least 1. */
int system_cores(void);

/* A pipe that other programs do not inherit. `flags` is 0 or O_NONBLOCK. Sets errno on failure. */
bool system_pipe(int ends[2], int flags);

/* Lets a pipe hold more, so that its writer waits less, where the system can. */
void system_widen_pipe(int descriptor);

/* Like strcmp, but a run of digits counts as a number, so that "a9" comes before "a10". */
int system_compare_versions(const char *left, const char *right);

/* Gives the heap's free pages back to the system, where the C library can. */
void system_trim_memory(void);

#endif
