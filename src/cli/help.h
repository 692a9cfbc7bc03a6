/* Describes the commands from their tables. Each function appends to `out`. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "base/buffer.h"
#include "cli/command.h"

#define PROGRAM_SUMMARY "train image classifiers on a CPU, and get them onto phones"

/* In the order of the help; NULL ends it. */
extern const command *const commands[];

void help_overview(buffer *out);
void help_command(buffer *out, const command *subject);

/* These cover all the commands. */
void help_man_page(buffer *out);
void help_markdown(buffer *out);
void help_completion(buffer *out);

#endif
