/* The table of commands. */
#ifndef CLI_COMMANDS_H
#define CLI_COMMANDS_H

#include "cli/command.h"

#define PROGRAM_SUMMARY "train image classifiers on a CPU, and get them onto phones"

/* In the order of the help; NULL ends it. */
extern const command *const commands[];

#endif
