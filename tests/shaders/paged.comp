#version 450
#include <dunnage/cache.glsl>
// Unpages a pool: a group copies one position of one sequence to result[row, position, head, i].
layout(local_size_x = 4) in;
layout(constant_id = 0) const int DTYPE = 0;
layout(push_constant) uniform Arguments { DunnageView table, pool, scales, result; };

const int INT8 = 4, FLOAT16 = 14, BFLOAT16 = 15;

float load(int slot, int head, int i)
{
    uvec2 entry = dunnage_pool_entry(pool, slot, head, i);
    if (DTYPE == INT8)
        return dunnage_load_int8(entry) * DunnageFloat(dunnage_pool_entry(scales, slot, head, 0)).value;
    if (DTYPE == FLOAT16)
        return dunnage_load_float16(entry);
    return DTYPE == BFLOAT16 ? dunnage_load_bfloat16(entry) : DunnageFloat(entry).value;
}

void main()
{
    int position = int(gl_WorkGroupID.x), row = int(gl_WorkGroupID.y), size = int(pool.shape[3]);
    int slot = dunnage_sequence_slot(table, pool, row, position), count = int(pool.shape[2]) * size;
    int first = row * result.strides[0] + position * result.strides[1];
    for (int i = int(gl_LocalInvocationID.x); i < count; i += int(gl_WorkGroupSize.x))
        DunnageFloat(dunnage_offset(result, first + i)).value =
            slot == DUNNAGE_NO_SLOT ? 0.0 : load(slot, i / size, i % size);
}
