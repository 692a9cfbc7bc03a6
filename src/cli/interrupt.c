/* Turns a signal into a wish to stop. */
#include "cli/interrupt.h"

#include <signal.h>
#include <unistd.h>

static volatile sig_atomic_t stop_requested;

static void request_stop(int number)
{
    /* `timeout` and process managers signal both the process and its group, so only a repeated
     * Ctrl-C means impatience. */
    if (stop_requested && number == SIGINT && isatty(STDIN_FILENO)) {
        signal(number, SIG_DFL);
        raise(number);
    }
    stop_requested = 1;
}

void catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = request_stop, .sa_flags = SA_RESTART};
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
}

bool interrupted(void)
{
    return stop_requested;
}
