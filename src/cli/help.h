/* Describes the commands from their tables. Each function appends to `out`. */
#ifndef CLI_HELP_H
#define CLI_HELP_H

#include "base/buffer.h"
#include "cli/command.h"

void help_overview(buffer *out);
void help_command(buffer *out, const command *subject);

/* These cover all the commands. */
void help_man_page(buffer *out);
void help_markdown(buffer *out);
void help_completion(buffer *out);

#endif
