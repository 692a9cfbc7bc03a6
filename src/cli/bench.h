/* The parts of `cnn bench`: measuring the machine, measuring one case, and reporting both. */
#ifndef CLI_BENCH_H
#define CLI_BENCH_H

#include "base/buffer.h"
#include "cli/command.h"
#include "runtime/plan.h"

typedef struct machine_report {
    char cpu[128];
    double peak_flops; /* a second, on all the threads in use */
    double bandwidth;  /* bytes read plus bytes written in a second; 0 if it was not measured */
    unsigned long firmware_flags;
} machine_report;

void bench_cpu_name(char *name, size_t room);
double bench_peak_flops(const compute *machine, pool *workers);
/* 0 if memory is too short to find out. */
double bench_bandwidth(pool *workers);
/* What a Raspberry Pi says of its voltage and heat; 0 elsewhere. */
unsigned long bench_firmware_flags(void);
/* Warns if the CPU has slowed down since `before` was measured, or the firmware says so. */
void bench_check_throttling(const machine_report *before, const compute *machine, pool *workers);
/* Makes machine_peak_memory start afresh, where the system allows that. */
void bench_forget_peak_memory(void);

#define JOB_WORDS "train|infer"
enum {
    JOB_TRAIN,
    JOB_INFER
};

typedef struct bench_case {
    const char *net;
    bool is_model; /* a model's file, and not a net's name or description */
    int job;
    int batch;                /* 0 for a model's own */
    bool quantise;            /* to int8, before the inference is timed */
    const shape *input_shape; /* for a model that leaves it open, or NULL */
    const char *output;       /* the tensor to compute, or NULL for the scores */
    double seconds;
} bench_case;

/* Times are those of one batch, in seconds. */
typedef struct bench_result {
    int batch;
    bool integer; /* it ran on quantised activations */
    uint64_t runs;
    double mean, median, p99;
    uint64_t peak_memory;
    step_report *layers;
    int layer_count;
} bench_result;

/* The layers and their names go into the invocation's memory. */
bool bench_measure(invocation *call, pool *workers, const bench_case *wanted, bench_result *result,
                   cnn_error *error);

typedef struct bench_report {
    const invocation *call;
    machine_report machine;
    bool with_layers;
    int rows;
    buffer layer_tables; /* held back until the main table is complete */
} bench_report;

/* Prints a line of JSON, or a row of a Markdown table. */
void bench_report_case(bench_report *report, const bench_case *wanted, const bench_result *result);
/* Prints what was held back, and frees the report. */
bool bench_report_finish(bench_report *report, cnn_error *error);

#endif
