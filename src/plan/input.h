/* A caller's buffers and options, validated, for the planner and the checker alike. */
#ifndef DN_PLAN_INPUT_H
#define DN_PLAN_INPUT_H

#include "base/status.h"

#include <dunnage/plan.h>

/* No valid offset or sum of sizes reaches this, so adding two of them cannot overflow. */
#define DN_PLAN_MOST_BYTES ((uint64_t)1 << 62)

typedef struct dn_plan_input {
    size_t count;
    dunnage_plan_buffer *buffers; /* Of today's size, with their alignments filled in. */
    dunnage_plan_options options;
    size_t most_spans; /* Of all the buffers together. */
    uint64_t no_reuse_bytes;
} dn_plan_input;

dunnage_status dn_plan_input_read(size_t count, const dunnage_plan_buffer *buffers,
                                  const dunnage_plan_options *options, dn_plan_input *input);
void dn_plan_input_free(dn_plan_input *input);

/* "buffer 'conv1'" or "buffer 7", for messages: dn_plan_name_of(input, 7).text */
typedef struct dn_plan_name {
    char text[96];
} dn_plan_name;

dn_plan_name dn_plan_name_of(const dn_plan_input *input, size_t index);

/* The bytes [from, to) of a buffer, which are in use during [lower, upper). */
typedef struct dn_plan_span {
    int64_t lower, upper;
    uint64_t from, to;
} dn_plan_span;

/* Writes the buffer's spans in order of time, none of them empty, and returns their number. */
size_t dn_plan_spans_of(const dunnage_plan_buffer *buffer, dn_plan_span *spans);

#endif
