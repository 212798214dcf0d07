/* Writing a trace as a timeline and as a graph. */
#include "runtime/trace/trace.h"

#include "base/integer.h"

#include <dunnage/tools.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef struct draft {
    DN_ARRAY(char) text;
    bool failed; /* For want of memory. */
} draft;

DN_PRINTF(2) static void put(draft *file, const char *format, ...)
{
    enum { LONGEST = 256 }; /* Labels come a character at a time. */
    file->failed = file->failed || DN_ARRAY_RESERVE(&file->text, file->text.count + LONGEST);
    if (file->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(file->text.items + file->text.count, LONGEST, format, arguments);
    va_end(arguments);
    assert(length < LONGEST);
    file->text.count += (size_t)length;
}

/* Of a valid UTF-8 sequence at the start of `text`, or 0. */
static int sequence_length(const unsigned char *text)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (text[0] < 0x80)
        return 1;
    const int length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    uint32_t code = text[0] & (0xffU >> (length + 1));
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3fU);
    }
    const bool valid = text[0] >= 0xc0 && text[0] < 0xf8 && code >= smallest[length] &&
                       code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
    return valid ? length : 0;
}

/* The inside of a quoted string, for JSON and DOT alike, but for the entities that DOT expands. */
static void put_label(draft *file, const char *label, bool dot)
{
    for (const unsigned char *at = (const unsigned char *)label; *at;) {
        const int length = *at < ' ' ? 0 : sequence_length(at);
        if (*at == '"' || *at == '\\')
            put(file, "\\");
        if (dot && *at == '&')
            put(file, "&amp;");
        else
            put(file, "%.*s", DN_MAX(length, 1), length ? (const char *)at : "?");
        at += DN_MAX(length, 1);
    }
}

static int compare_starts(const void *left, const void *right)
{
    const dn_trace_node *a = left, *b = right;
    if (a->lane != b->lane)
        return a->lane - b->lane;
    return (a->times.start > b->times.start) - (a->times.start < b->times.start);
}

/* Slices on one track must not overlap, so commands that ran side by side get rows of their own. */
enum { MOST_ROWS = 1024 };

static void put_slices(draft *file, size_t count, const dn_trace_node *nodes, uint64_t origin)
{
    uint64_t row_ends[MOST_ROWS] = {0};
    int rows = 0;
    for (size_t i = 0; i < count; i++) {
        const dn_trace_node *node = &nodes[i];
        if (i > 0 && node->lane != nodes[i - 1].lane)
            rows = 0;
        int row = 0;
        while (row < DN_MIN(rows, MOST_ROWS - 1) && row_ends[row] > node->times.start)
            row++;
        const int track = 1 + node->lane * MOST_ROWS + row;
        const char *lane = dn_trace_lane_name(node->lane);
        if (row == rows) {
            rows++;
            put(file,
                ",\n{\"ph\":\"M\",\"pid\":1,\"tid\":%d,\"name\":\"thread_name\","
                "\"args\":{\"name\":\"%s\"}}",
                track, lane);
        }
        row_ends[row] = node->times.end;

        /* Microseconds, written by hand since printf's decimal point follows the locale. */
        const uint64_t start = node->times.start - origin;
        const uint64_t length = node->times.end - DN_MIN(node->times.start, node->times.end);
        put(file,
            ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%d,\"cat\":\"%s\",\"ts\":%" PRIu64 ".%03d,"
            "\"dur\":%" PRIu64 ".%03d,\"args\":{\"queue\":%" PRIu64 "},\"name\":\"",
            track, lane, start / 1000, (int)(start % 1000), length / 1000, (int)(length % 1000),
            node->queue);
        put_label(file, node->label, false);
        put(file, "\"}");
    }
}

static dunnage_status put_timeline(draft *file, const dunnage_trace *trace)
{
    dn_trace_node *timed = calloc(trace->commands.count + 1, sizeof *timed);
    if (!timed)
        return DN_FAIL_MEMORY();
    size_t count = 0;
    uint64_t origin = UINT64_MAX;
    for (size_t i = 0; i < trace->commands.count; i++) {
        const dn_trace_node *node = &trace->nodes.items[trace->commands.items[i]];
        if (node->times.end) {
            timed[count++] = *node;
            origin = DN_MIN(origin, node->times.start);
        }
    }
    qsort(timed, count, sizeof *timed, compare_starts);
    put(file, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
              "{\"ph\":\"M\",\"pid\":1,\"name\":\"process_name\",\"args\":{\"name\":\"Dunnage\"}}");
    put_slices(file, count, timed, origin);
    put(file, "\n]}\n");
    free(timed);
    return DUNNAGE_OK;
}

static void put_edge(draft *file, const dn_trace_edge *edge)
{
    static const char *const hazards[] = {[DN_READ_AFTER_WRITE] = "read after write",
                                          [DN_WRITE_AFTER_READ] = "write after read",
                                          [DN_WRITE_AFTER_WRITE] = "write after write"};
    put(file, "  n%zu -> n%zu ", edge->from, edge->to);
    if (!edge->by_hazard) {
        put(file, "[style=dashed];\n");
        return;
    }
    put(file, "[label=\"%s\\n%" PRIu64 " bytes at 0x%" PRIx64 "\"];\n", hazards[edge->hazard],
        edge->range.end - edge->range.begin, edge->range.begin);
}

static dunnage_status put_graph(draft *file, const dunnage_trace *trace)
{
    /* Most joins only stand for an event or a finish, and order nothing. Edges come sorted by their
     * ends, so going backwards finds the chains of those that do. */
    bool *shown = calloc(trace->nodes.count + 1, sizeof *shown);
    if (!shown)
        return DN_FAIL_MEMORY();
    const dn_trace_edge *edges = trace->edges.items;
    for (size_t i = 0; i < trace->commands.count; i++)
        shown[trace->commands.items[i]] = true;
    for (size_t i = trace->edges.count; i-- > 0;)
        shown[edges[i].from] |= shown[edges[i].to];

    put(file, "digraph dunnage {\n  node [shape=box];\n");
    for (size_t i = 0; i < trace->nodes.count; i++) {
        const dn_trace_node *node = &trace->nodes.items[i];
        if (node->label) {
            put(file, "  n%zu [label=\"", i);
            put_label(file, node->label, true);
            put(file, "\\n%s\"];\n", dn_trace_lane_name(node->lane));
        } else if (shown[i]) {
            put(file, "  n%zu [shape=point];\n", i);
        }
    }
    for (size_t i = 0; i < trace->edges.count; i++) {
        if (shown[edges[i].to])
            put_edge(file, &edges[i]);
    }
    put(file, "}\n");
    free(shown);
    return DUNNAGE_OK;
}

static dunnage_status write_file(const dunnage_trace *trace, const char *path,
                                 dunnage_status (*put_all)(draft *file, const dunnage_trace *trace))
{
    DN_REQUIRE(trace, "trace is NULL");
    DN_REQUIRE(path, "path is NULL");
    draft file = {0};
    dunnage_status status = put_all(&file, trace);
    if (file.failed && !status)
        status = DN_FAIL_MEMORY();
    if (!status)
        status = dn_file_write(path, 1, &(dn_bytes){file.text.items, file.text.count});
    free(file.text.items);
    return status;
}

dunnage_status dunnage_trace_write_timeline(const dunnage_trace *trace, const char *path)
{
    return dn_within("trace_write_timeline", write_file(trace, path, put_timeline));
}

dunnage_status dunnage_trace_write_dot(const dunnage_trace *trace, const char *path)
{
    return dn_within("trace_write_dot", write_file(trace, path, put_graph));
}
