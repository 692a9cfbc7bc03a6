/* Picks the command, runs it and turns its outcome into an exit status. */
#include "base/suggest.h"
#include "cli/flags.h"
#include "cli/help.h"
#include "cli/interrupt.h"
#include "cli/terminal.h"
#include "kernels/cpu.h"
#include "ops/compute.h"

#include <string.h>

static const command *find_command(const char *name, cnn_error *error)
{
    suggestions nearest = {.typed = name};
    for (const command *const *each = commands; *each; each++) {
        if (strcmp((*each)->name, name) == 0)
            return *each;
        suggestions_offer(&nearest, (*each)->name);
    }
    error_set(error, CNN_ERROR_ARGUMENT, "there is no command '%s'", name);
    if (suggestions_likely(&nearest))
        error_append(error, "; did you mean '%s'?", suggestions_likely(&nearest));
    else
        error_append(error, "; 'cnn --help' lists them");
    return NULL;
}

/* `topic` is a command, a form of the whole manual, or NULL. */
static exit_status show_help(const char *topic, cnn_error *error)
{
    buffer text = {0};
    if (!topic || strcmp(topic, "--help") == 0) {
        help_overview(&text);
    } else if (strcmp(topic, "--man") == 0) {
        help_man_page(&text);
    } else if (strcmp(topic, "--markdown") == 0) {
        help_markdown(&text);
    } else if (strcmp(topic, "--completion") == 0) {
        help_completion(&text);
    } else {
        const command *subject = find_command(topic, error);
        if (!subject)
            return STATUS_USAGE;
        help_command(&text, subject);
    }
    print_raw(&text);
    buffer_free(&text);
    return STATUS_OK;
}

static void warn_of_kernels(cpu_flags *told)
{
    for (const char *warning; (warning = cpu_next_warning(told));)
        print_warning("%s", warning);
}

static exit_status invoke(invocation *call, int count, char **arguments, cnn_error *error)
{
    common_options common;
    if (!flags_parse(call, count, arguments, &common, error))
        return error->status == CNN_ERROR_ARGUMENT ? STATUS_USAGE : STATUS_FAILED;
    if (common.help)
        return show_help(call->command->name, error);
    call->json = common.json;
    call->quiet = common.quiet;
    call->compute = region_new(&call->memory, 1, sizeof *call->compute, error);
    if (!call->compute)
        return STATUS_FAILED;
    call->threads = common.threads;
    call->backend = common.backend;
    call->convolution = common.convolution;
    call->precision = common.precision;
    call->watcher = terminal_observer();
    terminal_set_quiet(common.quiet);
    bool selected =
        !call->command->computes ||
        (compute_select(call->compute, common.backend, common.convolution, common.threads, error) &&
         compute_select_precision(call->compute, common.precision, call->command == &train_command,
                                  error));
    cpu_flags told = 0;
    warn_of_kernels(&told);
    if (!selected)
        return error->status == CNN_ERROR_ARGUMENT ? STATUS_USAGE : STATUS_FAILED;
    exit_status status = call->command->run(call, error);
    warn_of_kernels(&told); /* the integer kernels are checked when a model first needs them */
    return status == STATUS_FAILED && error->status == CNN_ERROR_CANCELLED ? STATUS_INTERRUPTED
                                                                           : status;
}

static exit_status dispatch(invocation *call, int count, char **arguments, cnn_error *error)
{
    if (count == 0) {
        show_help(NULL, error);
        return STATUS_USAGE;
    }
    const char *name = arguments[0];
    if (strcmp(name, "help") == 0 || strcmp(name, "--help") == 0 || strcmp(name, "-h") == 0)
        return show_help(count > 1 ? arguments[1] : NULL, error);
    if (strcmp(name, "--version") == 0 || strcmp(name, "version") == 0) {
        print_result("cnn " CNN_VERSION "\n");
        return STATUS_OK;
    }
    call->command = find_command(name, error);
    return call->command ? invoke(call, count - 1, arguments + 1, error) : STATUS_USAGE;
}

int main(int argc, char **argv)
{
    prepare_process();
    invocation call = {0};
    cnn_error error = {0};
    exit_status status = dispatch(&call, argc > 0 ? argc - 1 : 0, argv + 1, &error);
    if (status != STATUS_OK && error.message[0])
        print_error("%s", error.message);
    if (status == STATUS_USAGE && call.command)
        print_note("See 'cnn %s --help'.", call.command->name);
    if (!terminal_finish(&error)) {
        print_error("%s", error.message);
        status = STATUS_FAILED;
    }
    region_free(&call.memory);
    return (int)status;
}
