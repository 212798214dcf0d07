#include "inspect.h"

#include <string.h>

/* A vocabulary or a template would bury the rest. --json has them whole. */
enum { SHOWN_ITEMS = 6, SHOWN_CHARACTERS = 60, WIDEST_COLUMN = 60 };

/* Each of these prints, and returns the characters that it printed. */

static size_t print_text(const json_t *text, size_t most)
{
    return cli_print_text(json_string_value(text), json_string_length(text), most);
}

static size_t print_value(const json_t *value, size_t most_items)
{
    if (json_is_string(value))
        return print_text(value, SHOWN_CHARACTERS);
    if (json_is_integer(value))
        return (size_t)printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    if (json_is_real(value))
        return (size_t)printf("%g", json_real_value(value));
    if (!json_is_array(value))
        return (size_t)printf("%s", json_is_null(value)   ? "?"
                                    : json_is_true(value) ? "true"
                                                          : "false");

    const size_t count = json_array_size(value);
    size_t width = (size_t)printf("[");
    for (size_t i = 0; i < count && i < most_items; i++) {
        width += (size_t)printf("%s", i ? ", " : "");
        width += print_value(json_array_get(value, i), most_items / 2);
    }
    if (count > most_items)
        width += (size_t)printf("%s... %zu in all", most_items ? ", " : "", count);
    return width + (size_t)printf("]");
}

static void pad(size_t printed, size_t width)
{
    printf("%*s", (int)(printed < width ? width - printed : 0) + 2, "");
}

static size_t widen(size_t width, size_t length)
{
    return length > width && length <= WIDEST_COLUMN ? length : width;
}

static void print_metadata(json_t *metadata)
{
    const char *key;
    json_t *value;
    size_t width = 0;
    json_object_foreach (metadata, key, value)
        width = widen(width, strlen(key));
    json_object_foreach (metadata, key, value) {
        fputs("  ", stdout);
        pad(cli_print_text(key, strlen(key), SIZE_MAX), width);
        print_value(value, SHOWN_ITEMS);
        putchar('\n');
    }
}

static size_t width_of(const json_t *rows, const char *key)
{
    size_t width = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        width = widen(width, json_string_length(json_object_get(json_array_get(rows, i), key)));
    return width;
}

static void print_tensors(const char *title, const json_t *rows)
{
    enum { SHAPE_WIDTH = 20 };
    const size_t name_width = width_of(rows, "name"), type_width = width_of(rows, "type");
    if (json_array_size(rows))
        printf("%s\n", title);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i), *bytes = json_object_get(row, "bytes");
        fputs("  ", stdout);
        pad(print_text(json_object_get(row, "name"), SIZE_MAX), name_width);
        pad(print_text(json_object_get(row, "type"), SHOWN_CHARACTERS), type_width);
        const size_t printed = print_value(json_object_get(row, "shape"), SIZE_MAX);
        if (bytes) {
            pad(printed, SHAPE_WIDTH);
            fputs(cli_bytes_text((uint64_t)json_integer_value(bytes)).text, stdout);
        }
        puts(json_is_false(json_object_get(row, "supported")) ? ", not supported" : "");
    }
}

void inspect_print(json_t *report)
{
    json_t *metadata = json_object_get(report, "metadata");
    const json_t *tensors = json_object_get(report, "tensors");
    if (json_object_size(metadata))
        puts("Metadata");
    print_metadata(metadata);
    print_tensors("Inputs", json_object_get(report, "inputs"));
    print_tensors("Outputs", json_object_get(report, "outputs"));
    print_tensors("Tensors", tensors);
    printf(
        "%s: %zu %s, %s\n", json_string_value(json_object_get(report, "format")),
        json_array_size(tensors), json_array_size(tensors) == 1 ? "tensor" : "tensors",
        cli_bytes_text((uint64_t)json_integer_value(json_object_get(report, "total_bytes"))).text);

    const json_t *loaded = json_object_get(report, "loaded_bytes");
    const double milliseconds = json_real_value(json_object_get(report, "load_ms"));
    if (loaded)
        printf("Loaded %s onto %s in %.0f ms: %.1f GB/s\n",
               cli_bytes_text((uint64_t)json_integer_value(loaded)).text,
               json_string_value(json_object_get(report, "device")), milliseconds,
               json_number_value(loaded) / milliseconds / 1e6);
}
