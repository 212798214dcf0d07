/* The report for people: each step's facts, and its elements as grids side by side. */
#include "explain.h"

#include <string.h>

enum { INDENT = 2, GUTTER = 5, LINE_WIDTH = 100, MOST_GRIDS = 3 };

static json_int_t integer_at(const json_t *list, size_t index)
{
    return json_integer_value(json_array_get(list, index));
}

static json_int_t integer_of(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

/* ---- Grids: the last axis runs across, and every other down ---- */

typedef struct text_grid {
    const char *title;
    const json_t *values;
    int cell_width, width;
} text_grid;

typedef struct table {
    const json_t *positions, *across;
    size_t rank, rows, columns;
} table;

static cli_text cell_text(const json_t *value)
{
    cli_text cell = {"-"};
    if (json_is_integer(value))
        snprintf(cell.text, sizeof cell.text, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
    return cell;
}

static bool follows_gap(const json_t *positions, size_t index)
{
    return index > 0 && integer_at(positions, index) > integer_at(positions, index - 1) + 1;
}

static text_grid measure(const table *t, const char *title, const json_t *values)
{
    text_grid g = {title, values, .width = -1};
    for (size_t i = 0; i < json_array_size(values); i++) {
        const int length = (int)strlen(cell_text(json_array_get(values, i)).text);
        g.cell_width = length > g.cell_width ? length : g.cell_width;
    }
    for (size_t column = 0; column < t->columns; column++)
        g.width += 1 + g.cell_width + (follows_gap(t->across, column) ? 4 : 0);
    g.width = g.width > (int)strlen(title) ? g.width : (int)strlen(title);
    return g;
}

/* Returns the width printed. A row that is too long for one line goes on in the next. */
static int print_row(const table *t, const text_grid *g, size_t row)
{
    int width = 0;
    for (size_t column = 0; column < t->columns; column++) {
        if (INDENT + width + g->cell_width >= LINE_WIDTH) {
            printf("\n%*s", INDENT + g->cell_width, "");
            width = g->cell_width;
        }
        width += printf("%s%s%*s", follows_gap(t->across, column) ? " ..." : "", column ? " " : "",
                        g->cell_width,
                        cell_text(json_array_get(g->values, row * t->columns + column)).text);
    }
    return width;
}

/* What stands above a row: the place of a new plane, or a mark for rows that are left out. */
static void print_break(const table *t, size_t row)
{
    if (t->rank < 2)
        return;
    const json_t *down = json_array_get(t->positions, t->rank - 2);
    if (follows_gap(down, row % json_array_size(down)))
        printf("%*s...\n", INDENT, "");
    if (t->rank == 2 || row % json_array_size(down) != 0)
        return;
    printf("%*s[", INDENT, "");
    for (size_t axis = 0, rows = t->rows; axis + 2 < t->rank; axis++) {
        const json_t *positions = json_array_get(t->positions, axis);
        rows /= json_array_size(positions);
        printf("%" JSON_INTEGER_FORMAT ", ",
               integer_at(positions, row / rows % json_array_size(positions)));
    }
    puts(":, :]");
}

static void print_side_by_side(const table *t, const text_grid *grids, size_t count)
{
    printf("\n%*s", INDENT, "");
    for (size_t i = 0; i < count; i++)
        printf("%-*s", i + 1 < count ? grids[i].width + GUTTER : 0, grids[i].title);
    putchar('\n');
    for (size_t row = 0; row < t->rows; row++) {
        print_break(t, row);
        for (int i = 0, gap = INDENT; i < (int)count; i++) {
            printf("%*s", gap, "");
            gap = grids[i].width + GUTTER - print_row(t, &grids[i], row);
        }
        putchar('\n');
    }
}

static void print_grids(const json_t *step)
{
    const json_t *offsets = json_object_get(step, "element_offsets");
    const json_t *origins = json_object_get(step, "origins");
    if (json_array_size(offsets) == 0)
        return;
    table t = {.positions = json_object_get(step, "positions")};
    t.rank = json_array_size(t.positions);
    t.across = json_array_get(t.positions, t.rank - 1);
    t.columns = t.rank ? json_array_size(t.across) : 1;
    t.rows = json_array_size(offsets) / t.columns;

    text_grid grids[MOST_GRIDS] = {
        measure(&t, "Element offsets", offsets),
        measure(&t, "Byte offsets", json_object_get(step, "byte_offsets")),
        measure(&t, "Came from", origins)};
    const size_t count = MOST_GRIDS - (json_is_null(origins) || integer_of(step, "storage") == 0);
    for (size_t first = 0, end; first < count; first = end) {
        int width = INDENT + grids[first].width;
        for (end = first + 1; end < count && width + GUTTER + grids[end].width <= LINE_WIDTH; end++)
            width += GUTTER + grids[end].width;
        print_side_by_side(&t, grids + first, end - first);
    }
    if ((json_int_t)json_array_size(offsets) < integer_of(step, "elements"))
        printf("\n  %zu of %" JSON_INTEGER_FORMAT " elements are listed; see --limit.\n",
               json_array_size(offsets), integer_of(step, "elements"));
}

/* ---- Facts ---- */

static void print_list(const json_t *list, json_int_t factor)
{
    putchar('[');
    for (size_t i = 0; i < json_array_size(list); i++)
        printf("%s%" JSON_INTEGER_FORMAT, i ? ", " : "", integer_at(list, i) * factor);
    putchar(']');
}

static void print_tally(const json_t *kernels, const char *place)
{
    for (size_t i = 0; i < json_array_size(kernels); i++) {
        const json_t *kernel = json_array_get(kernels, i);
        printf("%s%s", i ? " and " : "", text_of(kernel, "name"));
        if (integer_of(kernel, "launches") > 1)
            printf(" (%" JSON_INTEGER_FORMAT " times)", integer_of(kernel, "launches"));
    }
    printf(" on %s", place);
}

static void print_kernels(const json_t *kernels, const char *device)
{
    fputs("  Kernel   ", stdout);
    if (json_is_null(kernels)) {
        fputs("none: no device could allocate this much", stdout);
    } else if (json_array_size(json_object_get(kernels, "cpu")) == 0) {
        fputs("none", stdout);
    } else {
        print_tally(json_object_get(kernels, "vulkan"), device ? device : "Vulkan");
        fputs("; ", stdout);
        print_tally(json_object_get(kernels, "cpu"), "the CPU");
    }
    putchar('\n');
}

static void print_step(const json_t *step, const char *device)
{
    const bool first = strcmp(text_of(step, "kind"), "new") == 0;
    const json_int_t element_bytes = integer_of(step, "element_bits") / 8;
    printf("%s%s: a %s%s, as %s\n", first ? "" : "\n", text_of(step, "step"), text_of(step, "kind"),
           first ? " tensor" : "", text_of(step, "reason"));
    fputs("  Shape    ", stdout);
    print_list(json_object_get(step, "shape"), 1);
    printf(" of %s, %scontiguous\n  Strides  ", text_of(step, "dtype"),
           json_is_true(json_object_get(step, "contiguous")) ? "" : "not ");
    print_list(json_object_get(step, "strides"), 1);
    if (element_bytes) {
        fputs(" in elements, ", stdout);
        print_list(json_object_get(step, "strides"), element_bytes);
        fputs(" in bytes", stdout);
    }
    printf("\n  Offset   element %" JSON_INTEGER_FORMAT " of storage %" JSON_INTEGER_FORMAT
           ", which has %s\n",
           integer_of(step, "offset"), integer_of(step, "storage"),
           cli_bytes_text((uint64_t)integer_of(step, "storage_bytes")).text);
    if (!first)
        print_kernels(json_object_get(step, "kernels"), device);
    print_grids(step);
}

void explain_print(const json_t *report)
{
    const json_t *steps = json_object_get(report, "steps");
    for (size_t i = 0; i < json_array_size(steps); i++)
        print_step(json_array_get(steps, i), text_of(report, "device"));
}
