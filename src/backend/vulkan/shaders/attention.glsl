// What the shaders of attention share: their operands, which keys a query sees, and the steps of a
// softmax that is taken a few keys at a time. See layout/attention.h.
#ifndef ATTENTION_GLSL
#define ATTENTION_GLSL

#include "access.glsl"
#include "formats.glsl"
#include "functions.glsl"
#include "quads.glsl"

const uint DESTINATION = 0, QUERIES = 1, KEYS = 2, VALUES = 3, TABLE = 4, MASK = 5, KEY_SCALES = 6,
           VALUE_SCALES = 7;
const uint PART_EXTRAS = 4;

// Offsets count elements, and wrap: a negative stride is its two's complement.
struct Operand {
    uvec2 address;
    uint origin;
    uint sequence, head, member, token, element;
};

// A workgroup takes one tile of the results of one key head, for one part.
struct Shape {
    uvec2 by_row_tiles, by_column_tiles, by_heads, by_parts, by_members;
    uint row_tiles, column_tiles, heads, parts, members, sequences;
    uint rows, key_size, value_size, pages, page_shift, joined_parts;
    int capacity;
    int anchor, tail; // The whole job's first query is at anchor + max(length - tail, 0).
    int behind, ahead; // A query sees the keys from position - behind to before position + ahead.
    int queries, first_query;
    float scale, softcap;
};

layout(std430, set = 0, binding = 0) uniform Parameters {
    Shape shape;
    Operand operands[8];
};

layout(constant_id = 8) const bool PAGED = false;
layout(constant_id = 9) const bool CAPPED = false;
layout(local_size_x_id = 10) in;

// A format is a type, or 0 for an operand that is absent, and above it how many elements can be
// accessed at once: 1, 4 or 8.
bool has(uint m) { return format_of(m) != 0; }
uint dtype_of(uint m) { return format_of(m) & 0xff; }
uint width_of(uint m) { return bits_of(dtype_of(m)); }
uint run_of(uint m) { return format_of(m) >> 8; }

// ---- Places ----

uint row_tile, column_tile, head, part, sequence;

// Takes the innermost coordinate off an index.
uint take(inout uint index, uint extent, uvec2 by_extent)
{
    const uint outer = divide(index, by_extent), inner = index - outer * extent;
    index = outer;
    return inner;
}

// False for a workgroup past the last. Later queries see more keys, so they go first.
bool place_group()
{
    sequence = group_index();
    row_tile = shape.row_tiles - 1 - take(sequence, shape.row_tiles, shape.by_row_tiles);
    column_tile = take(sequence, shape.column_tiles, shape.by_column_tiles);
    head = take(sequence, shape.heads, shape.by_heads);
    part = take(sequence, shape.parts, shape.by_parts);
    return sequence < shape.sequences;
}

// Rows past the last repeat it, and are never stored.
uint query_of(uint row)
{
    return divide(min(row, shape.rows - 1), shape.by_members);
}

uint row_offset(uint m, uint row)
{
    const uint query = query_of(row), member = min(row, shape.rows - 1) - query * shape.members;
    return operands[m].origin + sequence * operands[m].sequence + head * operands[m].head +
           member * operands[m].member + query * operands[m].token;
}

uint read_table(uint column)
{
    const uint row = operands[TABLE].origin + sequence * operands[TABLE].sequence;
    return Words(operands[TABLE].address).at[row + column * operands[TABLE].element];
}

// Where a key is on the first axis of the entries. It does not wait for the length.
uint page_of(int key)
{
    const uint column = 1 + (key >> shape.page_shift);
    return PAGED ? read_table(column * uint(key < shape.capacity)) : sequence;
}

bool is_in_pool(uint page)
{
    return PAGED ? page < shape.pages : true;
}

uint token_of(int key)
{
    return PAGED ? key & (1u << shape.page_shift) - 1 : key;
}

uint entry_offset(uint m, uint page, uint token)
{
    return operands[m].origin + page * operands[m].sequence + head * operands[m].head +
           token * operands[m].token;
}

// ---- Which keys are seen ----

int sequence_length;

void read_length()
{
    sequence_length = has(TABLE) ? clamp(int(read_table(0)), 0, shape.capacity) : shape.capacity;
}

// The first key that the whole job's queries from `first` to `last` see, and the one past the last.
ivec2 keys_seen(int first, int last)
{
    const int origin = shape.anchor + max(sequence_length - shape.tail, 0);
    return ivec2(max(origin + first - shape.behind, 0),
                 min(origin + last + shape.ahead, sequence_length));
}

ivec2 keys_of_rows(uint first, uint last)
{
    return keys_seen(shape.first_query + int(query_of(first)),
                     shape.first_query + int(query_of(last)));
}

bool holds(ivec2 range, int key)
{
    return all(bvec2(key >= range.x, key < range.y));
}

// ---- Reading ----

// The `index`th run of `count` elements, as it is stored. Converting it would wait for the load, and
// so might a branch around it. So one that is not wanted is read from the operand's start, and its
// user must drop it.
uvec4 fetch_run(uint m, uint index, uint count, bool wanted)
{
    return load_bits(operands[m].address, wanted ? index : 0, count * width_of(m));
}

uint fetch_one(uint m, uint offset, bool wanted)
{
    return fetch_run(m, offset, 1, wanted).x;
}

// Four columns of a head, which has `size` of them, or 0 if it is not wanted.
uvec4 fetch_quad(uint m, uint start, uint column, uint size)
{
    if (run_of(m) > 1)
        return fetch_run(m, (start + column) / 4, 4, column < size);
    uvec4 bits;
    [[unroll]] for (uint i = 0; i < 4; i++)
        bits[i] = fetch_one(m, start + (column + i) * operands[m].element, column + i < size);
    return bits;
}

// With zeros for the columns that were not wanted.
vec4 decode_quad(uint m, uvec4 bits, uint column, uint size)
{
    const uvec4 columns = column + uvec4(0, 1, 2, 3) * uint(run_of(m) == 1);
    bits = mix(uvec4(0), bits, lessThan(columns, uvec4(size)));
    if (run_of(m) > 1 && dtype_of(m) == FLOAT16 && UNPACKS_EXACTLY)
        return vec4(unpackHalf2x16(bits.x), unpackHalf2x16(bits.y));
    return decode(dtype_of(m), run_of(m) > 1 ? elements_in(bits, width_of(m)) : bits);
}

float decode_scale(uint m, uint bits, bool wanted)
{
    return has(m) ? to_float(wanted ? bits : 0, dtype_of(m)) : 1;
}

// ---- The softmax ----

// The score of a key that is not seen is -∞, but the largest score starts finite, so that the
// difference of the two is never NaN.
const uint UNSEEN_BITS = SIGN_BIT | INFINITY_BITS;
const float LOWEST = -3.402823466e38;

bool is_unseen(float score)
{
    return floatBitsToUint(score) == UNSEEN_BITS;
}

float hide_unless(bool seen, float score)
{
    return uintBitsToFloat(seen ? floatBitsToUint(score) : UNSEEN_BITS);
}

float capped(float score)
{
    return CAPPED ? shape.softcap * tanh_of(score / shape.softcap) : score;
}

// A bias of -∞ hides any score, even a NaN.
float biased(float score, float bias)
{
    return hide_unless(!is_unseen(bias), score + bias);
}

float masked(float score, uint mask)
{
    if (!has(MASK))
        return score;
    return dtype_of(MASK) == BOOL ? hide_unless(mask != 0, score) : biased(score, to_float(mask, dtype_of(MASK)));
}

float settle(float score, uint mask)
{
    return masked(capped(score), mask);
}

float larger(float largest, float score)
{
    return !KEEPS_SPECIALS && is_unseen(score) ? largest : max(largest, score);
}

// Masks of about LOWEST are common, and would overflow if the exponential's factor of 1 / ln 2 were
// applied before the subtraction.
float weight_of(float score, float largest)
{
    precise float difference = score - largest;
    return !KEEPS_SPECIALS && is_unseen(score) ? 0 : exp_of(difference);
}

vec4 weights_of(vec4 scores, vec4 largest)
{
    return vec4(weight_of(scores.x, largest.x), weight_of(scores.y, largest.y),
                weight_of(scores.z, largest.z), weight_of(scores.w, largest.w));
}

// ---- Writing ----

void store_quad(uint start, uint column, uint size, vec4 values)
{
    const uint width = width_of(DESTINATION);
    const uvec2 address = operands[DESTINATION].address;
    const uvec4 bits = encode(dtype_of(DESTINATION), values);
    if (run_of(DESTINATION) == 1) {
        [[unroll]] for (uint i = 0; i < 4; i++) {
            if (column + i < size)
                store_bits(address, start + (column + i) * operands[DESTINATION].element, width,
                           uvec4(bits[i]));
        }
    } else if (column < size) {
        store_bits(address, (start + column) / 4, 4 * width,
                   width == 32 ? bits : (bits.xz | bits.yw << 16).xyxy);
    }
}

vec4 normalised(vec4 sums, float total)
{
    return floatBitsToUint(total) == 0 ? vec4(0) : sums * (1 / total);
}

// Four columns of a row: its results, or what this part has found.
void store_results(uint row, uint column, vec4 sums, float largest, float total)
{
    if (row >= shape.rows)
        return;
    const uint size = shape.value_size, stride = operands[DESTINATION].element;
    const uint start = row_offset(DESTINATION, row) + part * (size + PART_EXTRAS) * stride;
    store_quad(start, column, size, shape.parts > 1 ? sums : normalised(sums, total));
    if (dtype_of(DESTINATION) == FLOAT32 && shape.parts > 1 && column == 0)
        store_quad(start + size * stride, 0, PART_EXTRAS, vec4(largest, total, 0, 0));
}

#endif
