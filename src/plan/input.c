#include "plan/input.h"

#include "base/integer.h"
#include "base/sized.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_BUFFERS_AND_GAPS = 1 << 26 };

static dunnage_status check_gaps(const dunnage_plan_buffer *buffer)
{
    DN_REQUIRE(buffer->gaps || !buffer->gap_count, "gaps is NULL");
    int64_t earliest = buffer->lower;
    for (size_t i = 0; i < buffer->gap_count; i++) {
        const dunnage_plan_gap *gap = &buffer->gaps[i];
        DN_REQUIRE(earliest <= gap->lower && gap->lower <= gap->upper &&
                       gap->upper <= buffer->upper,
                   "the gap [%" PRId64 ", %" PRId64
                   ") must lie within the lifetime, and after the gap before it",
                   gap->lower, gap->upper);
        DN_REQUIRE(gap->kept_from <= gap->kept_to && gap->kept_to <= buffer->size,
                   "a gap keeps the bytes [%" PRIu64 ", %" PRIu64 ") of only %" PRIu64,
                   gap->kept_from, gap->kept_to, buffer->size);
        earliest = gap->upper;
    }
    return DUNNAGE_OK;
}

static dunnage_status check_buffer(const dunnage_plan_buffer *buffer, uint64_t block_bytes)
{
    DN_REQUIRE(buffer->lower <= buffer->upper,
               "its lifetime ends at %" PRId64 ", before it starts at %" PRId64, buffer->upper,
               buffer->lower);
    DN_REQUIRE(!block_bytes || buffer->size <= block_bytes,
               "its %" PRIu64 " bytes do not fit a block of %" PRIu64, buffer->size, block_bytes);
    return check_gaps(buffer);
}

/* Adds the most that a buffer can raise the arena by. Skipping to the next block wastes less than
 * its size and alignment. */
static bool add_reach(const dunnage_plan_buffer *buffer, uint64_t block_bytes, uint64_t *reach)
{
    const uint64_t terms[] = {buffer->size, buffer->alignment, block_bytes ? buffer->size : 0,
                              buffer->pinned ? buffer->offset : 0};
    for (size_t i = 0; i < DN_COUNT_OF(terms); i++) {
        if (!DN_ADD_FITS(*reach, terms[i], reach))
            return false;
    }
    return *reach < DN_PLAN_MOST_BYTES;
}

static dunnage_status read_buffers(const dunnage_plan_buffer *given, dn_plan_input *input)
{
    const dunnage_plan_options *options = &input->options;
    size_t gaps = 0;
    uint64_t reach = 0;
    for (size_t i = 0; i < input->count; i++) {
        dunnage_plan_buffer *buffer = &input->buffers[i];
        DN_TRY(dn_sized_read_item(given, i, buffer, sizeof *buffer));
        if (!buffer->alignment)
            buffer->alignment = DN_MAX(options->alignment, 1);
        if (buffer->gap_count > MOST_BUFFERS_AND_GAPS - input->count - gaps)
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "there are more than 2^26 buffers and gaps");
        gaps += buffer->gap_count;

        const dunnage_status status = check_buffer(buffer, options->largest_block);
        if (status)
            return dn_within(dn_plan_name_of(input, i).text, status);
        if (!add_reach(buffer, options->largest_block, &reach))
            return DN_FAIL(DUNNAGE_UNSUPPORTED, "the buffers sum to 2^62 bytes or more");
        input->no_reuse_bytes += dn_round_up(buffer->size, buffer->alignment);
    }
    input->most_spans = input->count + 2 * gaps;
    return DUNNAGE_OK;
}

dunnage_status dn_plan_input_read(size_t count, const dunnage_plan_buffer *buffers,
                                  const dunnage_plan_options *options, dn_plan_input *input)
{
    *input = (dn_plan_input){.count = count};
    DN_REQUIRE(buffers || !count, "buffers is NULL");
    if (count > MOST_BUFFERS_AND_GAPS)
        return DN_FAIL(DUNNAGE_UNSUPPORTED, "there are %zu buffers; the limit is 2^26", count);
    DN_TRY(DN_SIZED_READ(options, &input->options));

    input->buffers = calloc(count + 1, sizeof *input->buffers);
    const dunnage_status status = input->buffers ? read_buffers(buffers, input) : DN_FAIL_MEMORY();
    if (status)
        dn_plan_input_free(input);
    return status;
}

void dn_plan_input_free(dn_plan_input *input)
{
    free(input->buffers);
    input->buffers = NULL;
}

dn_plan_name dn_plan_name_of(const dn_plan_input *input, size_t index)
{
    const char *given = input->buffers[index].name;
    dn_plan_name name;
    if (given && *given)
        snprintf(name.text, sizeof name.text, "buffer '%.80s'", given);
    else
        snprintf(name.text, sizeof name.text, "buffer %zu", index);
    return name;
}

static size_t append(dn_plan_span *spans, size_t count, dn_plan_span span)
{
    if (span.lower == span.upper || span.from == span.to)
        return count;
    spans[count] = span;
    return count + 1;
}

size_t dn_plan_spans_of(const dunnage_plan_buffer *buffer, dn_plan_span *spans)
{
    size_t count = 0;
    int64_t time = buffer->lower;
    for (size_t i = 0; i < buffer->gap_count; i++) {
        const dunnage_plan_gap gap = buffer->gaps[i];
        count = append(spans, count, (dn_plan_span){time, gap.lower, 0, buffer->size});
        count =
            append(spans, count, (dn_plan_span){gap.lower, gap.upper, gap.kept_from, gap.kept_to});
        time = gap.upper;
    }
    return append(spans, count, (dn_plan_span){time, buffer->upper, 0, buffer->size});
}
