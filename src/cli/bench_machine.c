/* Measures the machine for `cnn bench`: its name, arithmetic peak, bandwidth and throttling. */
#include "base/machine.h"
#include "base/size.h"
#include "base/system.h"
#include "base/text.h"
#include "cli/bench.h"
#include "cli/terminal.h"
#include "kernels/kernels.h"

#include <stdlib.h>

enum {
    BURN_ROUNDS = 1 << 15,
    TASKS_FOR_THREAD = 32, /* so that a fast core can take over from a slow one */
    COPY_BYTES = 64 << 20, /* with its copy, more than most caches hold */
    COPY_TASKS = 64,
    IMPLEMENTER_ARM = 0x41,
    /* In the Raspberry Pi's report: low voltage, a capped clock, throttling, the soft limit. */
    FIRMWARE_THROTTLING_NOW = 0xf,
    FIRMWARE_THROTTLED_SINCE_BOOT = 0xf0000,
};

#define TRIAL_SECONDS 0.15
#define THROTTLED_FRACTION 0.85

/* Copies the rest of the first line that starts with `key`, without the colon between them. */
static bool read_field(const char *path, const char *key, char *value, size_t room)
{
    FILE *stream = fopen(path, "r");
    char line[256];
    bool found = false;
    while (stream && !found && fgets(line, sizeof line, stream))
        found = strncmp(line, key, strlen(key)) == 0;
    if (stream)
        fclose(stream);
    if (found) {
        char *rest = line + strlen(key);
        snprintf(value, room, "%s", text_trim(rest + strspn(rest, " \t:")));
    }
    return found;
}

/* Arm's own cores, by the part number that /proc/cpuinfo gives in place of a name. */
static const struct {
    unsigned long part;
    const char *name;
} arm_cores[] = {
    {0xb76, "ARM1176"},    {0xc07, "Cortex-A7"},    {0xc08, "Cortex-A8"},   {0xc09, "Cortex-A9"},
    {0xc0f, "Cortex-A15"}, {0xd03, "Cortex-A53"},   {0xd04, "Cortex-A35"},  {0xd05, "Cortex-A55"},
    {0xd07, "Cortex-A57"}, {0xd08, "Cortex-A72"},   {0xd09, "Cortex-A73"},  {0xd0a, "Cortex-A75"},
    {0xd0b, "Cortex-A76"}, {0xd0c, "Neoverse N1"},  {0xd0d, "Cortex-A77"},  {0xd40, "Neoverse V1"},
    {0xd41, "Cortex-A78"}, {0xd42, "Cortex-A78AE"}, {0xd49, "Neoverse N2"}, {0xd4f, "Neoverse V2"},
};

static bool read_hex(const char *line, const char *key, unsigned long *value)
{
    const char *colon = strncmp(line, key, strlen(key)) == 0 ? strchr(line, ':') : NULL;
    if (colon)
        *value = strtoul(colon + 1, NULL, 16);
    return colon != NULL;
}

/* Appends "4 x Cortex-A55" and the like, after commas. */
static void append_arm_cores(char *name, size_t room)
{
    int counts[COUNT_OF(arm_cores)] = {0};
    unsigned long implementer = 0, part;
    FILE *stream = fopen("/proc/cpuinfo", "r");
    if (!stream)
        return;
    for (char line[256]; fgets(line, sizeof line, stream);) {
        read_hex(line, "CPU implementer", &implementer);
        if (implementer == IMPLEMENTER_ARM && read_hex(line, "CPU part", &part))
            for (size_t i = 0; i < COUNT_OF(arm_cores); i++)
                counts[i] += arm_cores[i].part == part;
    }
    fclose(stream);
    for (size_t i = 0; i < COUNT_OF(arm_cores); i++) {
        size_t used = strlen(name);
        if (counts[i] > 0)
            snprintf(name + used, room - used, "%s%d x %s", used ? ", " : "", counts[i],
                     arm_cores[i].name);
    }
}

void bench_cpu_name(char *name, size_t room)
{
    if (!read_field("/proc/device-tree/model", "", name, room) &&
        !read_field("/proc/cpuinfo", "model name", name, room) &&
        !read_field("/proc/cpuinfo", "Hardware", name, room))
        name[0] = 0;
    append_arm_cores(name, room);
    if (!name[0])
        snprintf(name, room, "unknown CPU");
}

/* The shortest time of the job, over a few runs. */
static double best_time(pool *workers, pool_task *run, void *job, size_t count)
{
    double start = machine_seconds(), before = start, best = 0;
    for (int runs = 0; runs < 3 || before - start < TRIAL_SECONDS; runs++) {
        pool_run(workers, run, job, count);
        double after = machine_seconds();
        best = runs == 0 ? after - before : MIN(best, after - before);
        before = after;
    }
    return best;
}

static void burn_task(void *job, size_t task, int thread)
{
    (void)task, (void)thread;
    float sink = 0;
    ((const kernel_table *)job)->burn(BURN_ROUNDS, &sink);
}

double bench_peak_flops(const compute *machine, pool *workers)
{
    float sink = 0;
    size_t tasks = (size_t)pool_threads(workers) * TASKS_FOR_THREAD;
    return machine->kernels->burn(BURN_ROUNDS, &sink) * (double)tasks /
           best_time(workers, burn_task, (void *)machine->kernels, tasks);
}

static void copy_task(void *job, size_t task, int thread)
{
    (void)thread;
    char *from = (char *)job + task * (COPY_BYTES / COPY_TASKS);
    memcpy(from + COPY_BYTES, from, COPY_BYTES / COPY_TASKS);
}

double bench_bandwidth(pool *workers)
{
    const size_t size = 2 * (size_t)COPY_BYTES;
    cnn_error ignored;
    char *memory = machine_available_memory() > size + size / 2 ? block_new(size, &ignored) : NULL;
    if (!memory)
        return 0;
    memset(memory, 1, size); /* pages that were never written all read as one page of zeros */
    double seconds = best_time(workers, copy_task, memory, COPY_TASKS);
    block_free(memory);
    return (double)size / seconds;
}

unsigned long bench_firmware_flags(void)
{
    return machine_throttling("/sys");
}

void bench_check_throttling(const machine_report *before, const compute *machine, pool *workers)
{
    double fraction = bench_peak_flops(machine, workers) / before->peak_flops;
    if (fraction < THROTTLED_FRACTION)
        print_warning("the FMA peak fell by %.0f%% during the run: the CPU throttled, or other "
                      "programs were busy",
                      100 * (1 - fraction));
    unsigned long flags = bench_firmware_flags(), earlier = before->firmware_flags;
    if (((flags | earlier) & FIRMWARE_THROTTLING_NOW) ||
        (flags & ~earlier & FIRMWARE_THROTTLED_SINCE_BOOT))
        print_warning("the board's firmware reports throttling (%lx): check the power supply and "
                      "the cooling",
                      flags | earlier);
}

void bench_forget_peak_memory(void)
{
    system_trim_memory();
    FILE *stream = fopen("/proc/self/clear_refs", "w");
    if (stream) {
        fputs("5", stream); /* see proc(5) */
        fclose(stream);
    }
}
