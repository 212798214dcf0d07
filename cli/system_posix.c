#include "system.h"

#include <pthread.h>
#include <signal.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*report_fault)(const void *address);

bool cli_errors_go_to_terminal(void)
{
    return isatty(STDERR_FILENO);
}

void cli_write_error_now(const char *text, size_t size)
{
    (void)!write(STDERR_FILENO, text, size);
}

void cli_lock(void)
{
    pthread_mutex_lock(&lock);
}

void cli_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void handle_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code > 0)
        report_fault(info->si_addr);
    signal(number, SIG_DFL);
    raise(number);
}

void cli_catch_file_faults(void (*report)(const void *address))
{
    report_fault = report;
    const struct sigaction action = {.sa_sigaction = handle_bus_error, .sa_flags = SA_SIGINFO};
    sigaction(SIGBUS, &action, NULL);
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN); /* A limit on file size is then reported like a full disk. */
    return cli_main(argc, argv);
}
