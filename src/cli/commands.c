/* Lists the commands. */
#include "cli/commands.h"

const command *const commands[] = {
    &nets_command,
    NULL,
};
