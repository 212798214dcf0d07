#include "cli.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static void print_help(const cli_command *command, const cli_option *options)
{
    printf("Usage: dunnage %s %s%s[options]\n\n%s\n\nOptions:\n", command->name, command->arguments,
           *command->arguments ? " " : "", command->summary);
    for (const cli_option *option = options; option->name; option++) {
        char form[64];
        snprintf(form, sizeof form, "--%s %s", option->name,
                 option->placeholder ? option->placeholder : "");
        printf("  %-26s %s\n", form, option->help);
    }
    printf("  %-26s %s\n", "--help", "Show this help");
    if (command->print_more_help)
        command->print_more_help();
    printf("\nExample:\n  %s\n", command->example);
}

static bool parse_number(const char *text, bool with_unit, uint64_t *number)
{
    static const struct {
        const char *suffix;
        uint64_t factor;
    } units[] = {{"", 1},           {"KB", 1000},      {"MB", 1000000},  {"GB", 1000000000},
                 {"KiB", 1U << 10}, {"MiB", 1U << 20}, {"GiB", 1U << 30}};

    char *suffix;
    errno = 0;
    const uint64_t value = strtoull(text, &suffix, 10);
    if (!isdigit((unsigned char)*text) || errno)
        return false;
    for (size_t i = 0; i < (with_unit ? sizeof units / sizeof *units : 1); i++) {
        if (strcasecmp(suffix, units[i].suffix) == 0)
            return !__builtin_mul_overflow(value, units[i].factor, number);
    }
    return false;
}

static int store(const cli_command *command, const cli_option *option, char *value)
{
    if (option->text) {
        *option->text = value;
    } else if (option->list) {
        char **items = realloc(option->list->items, (option->list->count + 1) * sizeof *items);
        if (!items)
            return cli_fail("out of memory");
        items[option->list->count++] = value;
        option->list->items = items;
    } else if (!parse_number(value, option->bytes,
                             option->bytes ? option->bytes : option->number)) {
        return cli_fail_usage(command, "--%s takes %s, not '%s'", option->name,
                              option->bytes ? "a size such as 4096 or 16MiB" : "a whole number",
                              value);
    } else if (option->bytes ? *option->bytes == 0 : option->positive && *option->number == 0) {
        /* The library would take it as "the default", which lifts the limit that was asked for. */
        return cli_fail_usage(command, "--%s must be more than 0", option->name);
    }
    return CLI_SUCCESS;
}

/* Takes the option at `*next`, and its value if that is the argument after. */
static int take_option(const cli_command *command, const cli_option *options, int argc, char **argv,
                       int *next)
{
    char *argument = argv[(*next)++];
    const size_t length = strcspn(argument, "=");
    char *value = argument[length] ? argument + length + 1 : NULL;

    const cli_option *option = options;
    while (option->name && (argument[1] != '-' || strlen(option->name) + 2 != length ||
                            strncmp(argument + 2, option->name, length - 2) != 0))
        option++;
    if (!option->name)
        return cli_fail_usage(command, "unknown option %.*s", (int)length, argument);

    if (option->flag) {
        *option->flag = true;
        return value ? cli_fail_usage(command, "--%s takes no value", option->name) : CLI_SUCCESS;
    }
    if (!value && *next == argc)
        return cli_fail_usage(command, "--%s needs %s", option->name, option->placeholder);
    return store(command, option, value ? value : argv[(*next)++]);
}

bool cli_parse(const cli_command *command, const cli_option *options, int argc, char **argv,
               cli_list *rest, int *exit_status)
{
    cli_list others = {.items = argv};
    bool options_ended = false;
    *exit_status = CLI_SUCCESS;
    for (int next = 0; next < argc && *exit_status == CLI_SUCCESS;) {
        const char *argument = argv[next];
        if (options_ended || argument[0] != '-' || argument[1] == '\0') {
            others.items[others.count++] = argv[next++];
        } else if (strcmp(argument, "--") == 0) {
            options_ended = true;
            next++;
        } else if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0) {
            print_help(command, options);
            return false;
        } else {
            *exit_status = take_option(command, options, argc, argv, &next);
        }
    }
    if (rest)
        *rest = others;
    else if (others.count && *exit_status == CLI_SUCCESS)
        *exit_status = cli_fail_usage(command, "unexpected argument '%s'", others.items[0]);
    return *exit_status == CLI_SUCCESS;
}
