/* What this process may use of the machine, and the clock. */
#ifndef BASE_MACHINE_H
#define BASE_MACHINE_H

#include <stddef.h>
#include <stdint.h>

/* The cores that the affinity mask and the cgroup's CPU quota allow; at least 1. */
int machine_cores(void);

/* One core's share of its second-level cache, in bytes; 0 if the system does not say. */
size_t machine_cache_bytes(void);

/* The bytes that could still be allocated without swapping or meeting a cgroup or rlimit. */
uint64_t machine_available_memory(void);

/* The most memory that this process has had resident, in bytes. */
uint64_t machine_peak_memory(void);

/* Seconds on a clock that never jumps. */
double machine_seconds(void);

#endif
