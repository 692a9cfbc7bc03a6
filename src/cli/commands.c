/* Lists the commands. */
#include "cli/commands.h"

const command *const commands[] = {
    &train_command,

    &nets_command,
    NULL,
};
