#include "commands.h"
#include "files.h"
#include "system.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static const cli_command *const commands[] = {
    &cli_run, &cli_plan, &cli_inspect, &cli_explain, &cli_devices, &cli_doctor, &cli_bench, NULL,
};

static int print_help(void)
{
    puts("Usage: dunnage COMMAND [options]\n\nCommands:");
    for (const cli_command *const *command = commands; *command; command++)
        printf("  %-9s %.*s\n", (*command)->name, (int)strcspn((*command)->summary, "\n"),
               (*command)->summary);
    puts("\n'dunnage COMMAND --help' shows a command's options; --version shows the version.");
    return CLI_SUCCESS;
}

static int run_command(const char *name, int argc, char **argv)
{
    for (const cli_command *const *command = commands; *command; command++) {
        if (strcmp(name, (*command)->name) == 0)
            return (*command)->run(argc, argv);
    }
    return cli_fail_usage(NULL, "unknown command '%s'", name);
}

static int dispatch(int argc, char **argv)
{
    if (argc < 2)
        return cli_fail_usage(NULL, "expected a command");
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0)
        return argc > 2 ? run_command(argv[2], 1, (char *[]){"--help"}) : print_help();
    if (strcmp(argv[1], "--version") == 0) {
        printf("dunnage %s\n", dunnage_version());
        return CLI_SUCCESS;
    }
    return run_command(argv[1], argc - 2, argv + 2);
}

int cli_main(int argc, char **argv)
{
    json_set_alloc_funcs(cli_allocate, free);
    cli_watch_files();
    const int exit_status = dispatch(argc, argv);
    if (fflush(stdout) || ferror(stdout))
        return cli_fail("cannot write to standard output: %s", strerror(errno));
    return exit_status;
}
