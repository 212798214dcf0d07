#include "cli.h"
#include "system.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

/* When the progress bar was drawn; 0 while there is none. */
static uint64_t progress_drawn;

static void erase_progress(void)
{
    if (progress_drawn)
        fputs("\r\033[K", stderr);
    progress_drawn = 0;
}

void cli_show_progress(size_t done, size_t total, const char *unit)
{
    enum { WIDTH = 30, REDRAW_NANOSECONDS = 50000000 };
    static const char filled[WIDTH + 1] = "##############################";

    const uint64_t now = dn_clock_now();
    if (done >= total) {
        erase_progress();
    } else if (now - progress_drawn >= REDRAW_NANOSECONDS && cli_errors_go_to_terminal()) {
        fprintf(stderr, "\r[%-*.*s] %zu of %zu%s", WIDTH, (int)(done * WIDTH / total), filled, done,
                total, unit);
        progress_drawn = now;
    }
}

/* Names come from users' files, and must not break the line or drive a terminal. That takes ASCII's
 * controls, and those of Latin-1, which are two bytes of UTF-8. `text` is terminated. */
static bool starts_with_control(const char *text)
{
    const unsigned char *bytes = (const unsigned char *)text;
    return bytes[0] < ' ' || bytes[0] == 0x7f || (bytes[0] == 0xc2 && (bytes[1] & 0xe0) == 0x80);
}

static void replace_controls(char *text)
{
    for (char *c = text; *c; c++) {
        if (starts_with_control(c))
            memset(c, '?', *c == '\xc2' ? 2 : 1);
    }
}

size_t cli_print_text(const char *text, size_t size, size_t most)
{
    size_t printed = 0;
    for (size_t start = 0, end; start < size; start = end, printed++) {
        if (printed == most)
            return printed + (size_t)printf("...");
        for (end = start + 1; end < size && (text[end] & 0xc0) == 0x80;)
            end++;
        if (starts_with_control(text + start))
            putchar('?');
        else
            fwrite(text + start, 1, end - start, stdout);
    }
    return printed;
}

/* Controls are escaped, since a message would replace them. */
char *cli_shell_word(const char *text)
{
    static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
                                "0123456789_-+.,:/@%";
    const char *quote = *text && !text[strspn(text, plain)] ? "" : "'";
    char *word = cli_allocate(strlen(text) * sizeof "'$'\\000''" + sizeof "''");
    char *end = stpcpy(word, quote);
    for (const char *c = text; *c; c++) {
        if (starts_with_control(c) || (c > text && c[-1] == '\xc2' && starts_with_control(c - 1)))
            end += sprintf(end, "'$'\\%03o''", (unsigned char)*c);
        else if (*c == '\'')
            end = stpcpy(end, "'\\''");
        else
            *end++ = *c;
    }
    stpcpy(end, quote);
    return word;
}

static char last_message[4096];

static void print_message(const char *format, va_list arguments)
{
    vsnprintf(last_message, sizeof last_message, format, arguments);
    replace_controls(last_message);
    erase_progress();
    fprintf(stderr, "dunnage: %s", last_message);
}

const char *cli_last_message(void)
{
    return last_message;
}

int cli_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    return CLI_FAILURE;
}

void cli_fail_now(const char *subject, const char *rest)
{
    char line[4096] = "\ndunnage: ";
    strncat(line, subject, sizeof line / 2);
    strncat(line, rest, sizeof line / 4);
    replace_controls(line + 1);
    const size_t length = strlen(line), skipped = progress_drawn ? 0 : 1;
    line[length] = '\n';
    cli_write_error_now(line + skipped, length + 1 - skipped);
    _Exit(CLI_FAILURE);
}

void *cli_allocate(size_t size)
{
    void *memory = malloc(size);
    if (!memory)
        cli_fail_now("out of memory", "");
    return memory;
}

void cli_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
}

int cli_fail_library(void)
{
    return cli_fail("%s", dunnage_error_message());
}

int cli_fail_usage(const cli_command *command, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    print_message(format, arguments);
    va_end(arguments);
    fprintf(stderr, " (see 'dunnage %s%s--help')\n", command ? command->name : "",
            command ? " " : "");
    return CLI_USAGE;
}

json_t *cli_json_text(const char *text, size_t size)
{
    json_t *string = json_stringn(text, size);
    if (string)
        return string;
    char *utf8 = cli_allocate(2 * size + 1);
    size_t length = 0;
    for (size_t i = 0; i < size; i++) {
        const unsigned char byte = (unsigned char)text[i];
        if (byte >= 0x80)
            utf8[length++] = (char)(0xc0 | byte >> 6);
        utf8[length++] = (char)(byte >= 0x80 ? byte & 0xbf : byte);
    }
    string = json_stringn(utf8, length);
    free(utf8);
    return string;
}

json_t *cli_json_append(json_t *list, json_t *item)
{
    if (json_array_append_new(list, item) == 0)
        return list;
    json_decref(list);
    return NULL;
}

json_t *cli_json_integers(size_t count, const int64_t *numbers)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = cli_json_append(list, json_integer(numbers[i]));
    return list;
}

json_t *cli_read_json(const char *path, const char *what)
{
    dn_file file;
    if (dn_file_open(path, &file)) {
        cli_fail_library();
        return NULL;
    }
    json_t *root = NULL;
    json_error_t error;
    if (file.size && dn_file_check_kind((dn_bytes){file.data, file.size}, DN_FILE_JSON, what))
        cli_fail("%s: %s", path, dunnage_error_message());
    else if (!(root = json_loadb(file.size ? (const char *)file.data : "", file.size, 0, &error)))
        cli_fail("%s: line %d is not JSON: %s", path, error.line, error.text);
    dn_file_close(&file);
    return root;
}

int cli_print_json(json_t *value)
{
    char *text = json_dumps(value, JSON_INDENT(2) | JSON_REAL_PRECISION(9));
    json_decref(value);
    if (!text)
        return cli_fail("out of memory");
    puts(text);
    free(text);
    return CLI_SUCCESS;
}

cli_text cli_bytes_text(uint64_t bytes)
{
    char digits[24];
    const int count = snprintf(digits, sizeof digits, "%" PRIu64, bytes);
    cli_text result;
    size_t length = 0;
    for (int i = 0; i < count; i++) {
        if (i > 0 && (count - i) % 3 == 0)
            result.text[length++] = ',';
        result.text[length++] = digits[i];
    }

    static const char *const units[] = {"KiB", "MiB", "GiB", "TiB", "PiB"};
    double scaled = (double)bytes / 1024;
    size_t unit = 0;
    for (; scaled >= 1024 && unit + 1 < sizeof units / sizeof *units; unit++)
        scaled /= 1024;
    snprintf(result.text + length, sizeof result.text - length,
             bytes < 1024 ? " bytes" : " bytes (%.2f %s)", scaled, units[unit]);
    return result;
}
