/* What the subcommands share: their table entry, option parsing and reporting. */
#ifndef CLI_CLI_H
#define CLI_CLI_H

#include <dunnage/dunnage.h>
#include <dunnage/tools.h>

#include <jansson.h>

enum { CLI_SUCCESS = 0, CLI_FAILURE = 1, CLI_USAGE = 2 };

/* The values of a repeated option, or the arguments that are no options. They point into argv. */
typedef struct cli_list {
    char **items;
    size_t count;
} cli_list;

/* Exactly one of the targets is set. A table ends with a zeroed entry. */
typedef struct cli_option {
    const char *name;        /* Without the dashes. */
    const char *placeholder; /* For the help: "FILE". NULL for a flag. */
    const char *help;
    bool *flag;
    const char **text;
    uint64_t *number;
    uint64_t *bytes; /* A positive number that may end in KB, KiB, MB, MiB, GB or GiB. */
    cli_list *list;  /* The caller frees `items`. */
    bool positive;   /* Whether `number` refuses 0. */
    bool or_none;    /* Whether `bytes` takes 0. It is stored as 1, since 0 asks for the default. */
} cli_option;

typedef struct cli_command {
    const char *name;
    const char *arguments; /* For the usage line: "MODEL.onnx [[NAME=]FILE ...]" */
    const char *summary;   /* One line, and perhaps a blank one and more. */
    const char *example;
    void (*print_more_help)(void);     /* After the options, or NULL. */
    int (*run)(int argc, char **argv); /* The arguments after the subcommand's name. */
} cli_command;

/* False if the command should return `*exit_status` at once, after --help or wrong usage. The other
 * arguments are moved to the front of `argv`; with `rest` NULL there must be none. */
bool cli_parse(const cli_command *command, const cli_option *options, int argc, char **argv,
               cli_list *rest, int *exit_status);

/* Each prints one line on standard error, and returns the exit status. */
int cli_fail(const char *format, ...) __attribute__((format(printf, 1, 2)));
int cli_fail_library(void);
int cli_fail_usage(const cli_command *command, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* The last line that one of those or cli_note printed, without the program's name. */
const char *cli_last_message(void);

/* Prints the two texts as one line, and ends the process at once with CLI_FAILURE. What standard
 * output has buffered is dropped. A signal handler may call it. */
_Noreturn void cli_fail_now(const char *subject, const char *rest);

/* As malloc, but ends the process if there is no memory. Jansson allocates with it, so no part of a
 * report can go missing. */
void *cli_allocate(size_t size);

/* As cli_fail, for something that is no failure. */
void cli_note(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* A bar on standard error, if that is a terminal. It goes when `done` reaches `total`. */
void cli_show_progress(size_t done, size_t total, const char *unit);

/* Prints users' terminated UTF-8 on standard output so that it cannot drive a terminal, cut short
 * with "..." after `most` characters. Returns how many it printed. */
size_t cli_print_text(const char *text, size_t size, size_t most);

/* The text as one word of a shell's command, for a message that suggests one. The caller frees it.
 */
char *cli_shell_word(const char *text);

/* In either case. `extension` starts with its dot. */
bool cli_has_extension(const char *path, const char *extension);

/* A JSON string of users' text. If that is not UTF-8, it is taken as Latin-1. */
json_t *cli_json_text(const char *text, size_t size);

/* NULL, after a message, unless the file holds JSON. `what` is such as "a device profile". */
json_t *cli_read_json(const char *path, const char *what);

/* Prints the value on standard output, whole or not at all, and takes it over. Fails for NULL. */
int cli_print_json(json_t *value);

/* Takes over both, and returns the list. For lack of memory it is NULL, and then stays so. */
json_t *cli_json_append(json_t *list, json_t *item);

/* A JSON list of the numbers. */
json_t *cli_json_integers(size_t count, const int64_t *numbers);

/* "5,218,304 bytes (4.98 MiB)": cli_bytes_text(size).text */
typedef struct cli_text {
    char text[64];
} cli_text;

cli_text cli_bytes_text(uint64_t bytes);

#endif
