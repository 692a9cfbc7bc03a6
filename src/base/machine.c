/* Reads the limits of this process from the kernel. */
#include "base/machine.h"

#include "base/size.h"

#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

enum {
    LINE_SIZE = 1024
};

/* Copies what follows `key` on the first line of the file that has it. */
static bool read_value(const char *path, const char *key, char value[LINE_SIZE])
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[LINE_SIZE];
    const char *found = NULL;
    while (!found && fgets(line, sizeof line, file))
        found = strstr(line, key);
    fclose(file);
    if (found) {
        found += strlen(key);
        snprintf(value, LINE_SIZE, "%.*s", (int)strcspn(found, "\n"), found);
    }
    return found != NULL;
}

/* A positive number, divided by the next if there is one ("150000 100000"). Anything else, such
 * as "max", -1 or no file, means no limit. */
static double read_limit(const char *path, const char *key)
{
    char value[LINE_SIZE], *rest;
    if (!read_value(path, key, value))
        return INFINITY;
    double number = strtod(value, &rest), divisor = strtod(rest, NULL);
    if (number <= 0)
        return INFINITY;
    return divisor > 0 ? number / divisor : number;
}

/* The tightest limit `name` on the way from this process's cgroup to the root. `controller` is
 * how /proc/self/cgroup introduces the hierarchy; `per` names a file to divide by, or is NULL. */
static double cgroup_limit(const char *controller, const char *mount, const char *name,
                           const char *per)
{
    char group[LINE_SIZE] = "", path[2 * LINE_SIZE];
    read_value("/proc/self/cgroup", controller, group);
    double tightest = INFINITY;
    for (char *slash = group + strlen(group); slash; slash = strrchr(group, '/')) {
        *slash = 0;
        snprintf(path, sizeof path, "/sys/fs/cgroup%s%s/%s", mount, group, name);
        double limit = read_limit(path, "");
        if (per && isfinite(limit)) {
            snprintf(path, sizeof path, "/sys/fs/cgroup%s%s/%s", mount, group, per);
            limit /= read_limit(path, "");
        }
        if (limit > 0)
            tightest = MIN(tightest, limit);
    }
    return tightest;
}

int machine_cores(void)
{
    cpu_set_t allowed;
    double cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                       ? CPU_COUNT(&allowed)
                       : (double)sysconf(_SC_NPROCESSORS_ONLN);
    cores = fmin(cores, cgroup_limit("0::", "", "cpu.max", NULL));
    static const char *const controllers[] = {":cpu,cpuacct:", ":cpu:"}; /* of cgroup v1 */
    for (size_t i = 0; i < COUNT_OF(controllers); i++)
        cores = fmin(cores,
                     cgroup_limit(controllers[i], "/cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"));
    return (int)fmax(ceil(cores), 1);
}

static bool read_cache_fact(int index, const char *name, char value[LINE_SIZE])
{
    char path[LINE_SIZE];
    snprintf(path, sizeof path, "/sys/devices/system/cpu/cpu0/cache/index%d/%s", index, name);
    return read_value(path, "", value);
}

size_t machine_cache_bytes(void)
{
    char level[LINE_SIZE], size[LINE_SIZE], mask[LINE_SIZE];
    for (int index = 0; read_cache_fact(index, "level", level); index++) {
        if (strcmp(level, "2") != 0 || !read_cache_fact(index, "size", size) ||
            !read_cache_fact(index, "shared_cpu_map", mask))
            continue;
        size_t sharers = 0;
        for (const char *digit = mask; *digit; digit++)
            sharers += (size_t)__builtin_popcountl(strtoul((char[]){*digit, 0}, NULL, 16));
        return (size_t)strtoul(size, NULL, 10) * 1024 / MAX(sharers, 1); /* "512K" */
    }
    return 0;
}

uint64_t machine_available_memory(void)
{
    double limit = fmin(cgroup_limit("0::", "", "memory.max", NULL),
                        cgroup_limit(":memory:", "/memory", "memory.limit_in_bytes", NULL));
    struct rlimit address_space;
    if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY)
        limit = fmin(limit, (double)address_space.rlim_cur);
    double held = 1024 * read_limit("/proc/self/status", "RssAnon:");
    if (isfinite(held))
        limit = fmax(limit - held, 0);
    limit = fmin(limit, 1024 * read_limit("/proc/meminfo", "MemAvailable:"));
    return (uint64_t)fmin(limit, (double)(SIZE_MAX / 2));
}

uint64_t machine_peak_memory(void)
{
    /* Unlike ru_maxrss, this does not inherit the peak of the program that started us. */
    double kilobytes = read_limit("/proc/self/status", "VmHWM:");
    struct rusage usage;
    if (!isfinite(kilobytes))
        kilobytes = getrusage(RUSAGE_SELF, &usage) == 0 ? (double)usage.ru_maxrss : 0;
    return (uint64_t)kilobytes * 1024;
}

double machine_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}
