// Decodes blocks, a quad of values for each thread.
#version 460
#include "common.glsl"

layout(local_size_x_id = 18) in;

const uint RESULTS = 1;

struct Shape {
    uint blocks;
};

#include "blocks.glsl"
#include "epilogue.glsl"

void main()
{
    load_codebook();
    const uint first = 4 * (group_index() * gl_WorkGroupSize.x + gl_LocalInvocationID.x);
    const uint block = first / BLOCK_ELEMENTS, i = first % BLOCK_ELEMENTS;
    if (block >= shape.blocks)
        return;
    results[0] = Result(load_block_quad(INPUT, row_offset(INPUT, block), i), block, i, 4);
    finish_results();
}
