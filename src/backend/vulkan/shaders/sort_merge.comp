// Merges pairs of long runs. A thread finds the place of one entry: it is after those before it in
// its own run, and those of the other that precede it.
#version 460
#include "order.glsl"

void main()
{
    const uint thread = group_index() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    const uint row = thread / shape.row_length, column = thread % shape.row_length;
    if (row >= shape.row_count)
        return;
    const Part part = part_at(row * shape.row_parts + column / shape.depth);
    const uint i = column - part.first, other = i < shape.run ? shape.run : 0;
    const uvec2 entry = fetch_entry(part, i);

    uint low = other, high = clamp(part.count, other, other + shape.run);
    while (low < high) {
        const uint middle = (low + high) / 2;
        if (precedes(row, fetch_entry(part, middle), entry))
            low = middle + 1;
        else
            high = middle;
    }
    store_entry(part, i + low - shape.run, entry);
}
