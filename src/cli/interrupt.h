/* Ctrl-C, for commands that have work to save. */
#ifndef CLI_INTERRUPT_H
#define CLI_INTERRUPT_H

#include <stdbool.h>

/* From now on the first SIGINT or SIGTERM makes the observer cancel instead of ending the process,
 * so that work can be saved. A second Ctrl-C at a terminal ends it. */
void catch_interrupts(void);
bool interrupted(void);

#endif
