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

static bool take_digits(const char **text, uint64_t *number)
{
    if (!isdigit((unsigned char)**text))
        return false;
    char *end;
    errno = 0;
    *number = strtoull(*text, &end, 10);
    *text = end;
    return !errno;
}

static uint64_t unit_named(const char *name)
{
    static const struct {
        const char *name;
        uint64_t bytes;
    } units[] = {{"", 1},           {"B", 1},           {"KB", 1000},
                 {"MB", 1000000},   {"GB", 1000000000}, {"KiB", 1U << 10},
                 {"MiB", 1U << 20}, {"GiB", 1U << 30}};

    for (size_t i = 0; i < sizeof units / sizeof *units; i++) {
        if (strcasecmp(name, units[i].name) == 0)
            return units[i].bytes;
    }
    return 0;
}

/* A fraction needs a unit, as "1.024" may mean thousands. It is rounded down to whole bytes. */
static bool parse_size(const char *text, uint64_t *bytes)
{
    uint64_t digits, divisor = 1;
    if (!take_digits(&text, &digits))
        return false;
    if (text[0] == '.' && isdigit((unsigned char)text[1])) {
        for (text++; isdigit((unsigned char)*text); text++) {
            if (digits > UINT32_MAX || divisor > UINT32_MAX)
                return false;
            digits = 10 * digits + (uint64_t)(*text - '0');
            divisor *= 10;
        }
    }
    const uint64_t unit = unit_named(text + strspn(text, " "));
    if (unit == 0 || (unit == 1 && divisor > 1) || __builtin_mul_overflow(digits, unit, bytes))
        return false;
    *bytes /= divisor;
    return true;
}

static bool parse_whole_number(const char *text, uint64_t *number)
{
    return take_digits(&text, number) && !*text;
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
    } else if (option->bytes ? !parse_size(value, option->bytes)
                             : !parse_whole_number(value, option->number)) {
        return cli_fail_usage(command, "--%s takes %s, not '%s'", option->name,
                              option->bytes ? "a size such as 4096 or 16MiB" : "a whole number",
                              value);
    } else if (option->bytes && option->or_none && *option->bytes == 0) {
        *option->bytes = 1;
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

bool cli_has_extension(const char *path, const char *extension)
{
    const char *dot = strrchr(path, '.');
    return dot && strcasecmp(dot, extension) == 0;
}
