// Attention for few queries, as in decoding, where the time goes into waiting for the entries. They
// go straight into registers, and the next are requested as soon as those have been used.
//
// LANES threads form a slot, and each takes eight columns of the slot's four keys. A slot keeps a
// softmax of its own, so the slots meet only once, at the end. Parts take blocks of keys in turn,
// which shares any length evenly, and lets pages be looked up before the length has arrived.
#version 460
#include "attention.glsl"

layout(constant_id = 11) const uint LANES = 8;
layout(constant_id = 12) const uint SLOTS = 8;
layout(constant_id = 13) const uint ROWS = 1; // At most SLOTS / 2.
layout(constant_id = 14) const bool WINDOWED = false;
layout(constant_id = 15) const bool SMALL_PAGES = false; // Of fewer than four tokens.

const uint BLOCK_KEYS = 4 * SLOTS, HEAD_QUADS = 2 * LANES;

// A slot's scores are shared out among its lanes, to be completed.
const uint SLOT_SCORES = 4 * ROWS, LANE_SCORES = (SLOT_SCORES + LANES - 1) / LANES;

// Of each row, every lane's first quad and then every lane's second.
shared vec4 staged_queries[ROWS * HEAD_QUADS];

// Each lane's share of four products, as [SLOTS][ROWS][LANES + 1]. At the end, the slots' sums.
shared vec4 exchanged[SLOTS * ROWS * HEAD_QUADS];

// As [SLOTS][ROWS][4]. At the end, the slots' totals.
shared float scores[SLOTS * SLOT_SCORES];

shared int largest_of_all[ROWS]; // As order_of() gives them.

// A slot's four keys.
struct Run {
    int first;
    uvec4 pages;
};

// Eight columns as they are stored. If one load brings them, they are all in the first half.
struct Piece {
    uvec4 first, second;
};

uint lane, slot, first_row;
ivec2 needed; // The keys that any query sees.
Piece keys[4], values[4];
uvec4 key_scales, value_scales;
uint masks[LANE_SCORES];
vec4 sums[ROWS][2];
float largest[ROWS], totals[ROWS];

Run find_run(int first)
{
    Run run = Run(first, uvec4(page_of(first)));
    [[unroll]] for (int i = 1; i < (SMALL_PAGES ? 4 : 1); i++)
        run.pages[i] = page_of(first + i);
    return run;
}

bool is_present(Run run, uint i)
{
    return all(bvec2(holds(needed, run.first + int(i)),
                     is_in_pool(SMALL_PAGES ? word_of(run.pages, i) : run.pages.x)));
}

uint offset_in_run(uint m, Run run, uint i)
{
    const uint token = SMALL_PAGES ? token_of(run.first + int(i)) : token_of(run.first) + i;
    return entry_offset(m, run.pages[i], token);
}

// The row, of this workgroup's, and the key, of the slot's, of a score that this lane completes.
uvec2 own_score(uint n)
{
    return uvec2((lane + n * LANES) / 4, lane % 4);
}

// ---- Reading ----

Piece fetch_piece(uint m, uint start, uint size)
{
    if (run_of(m) == 8)
        return Piece(fetch_run(m, start / 8 + lane, 8, 8 * lane < size), uvec4(0));
    return Piece(fetch_quad(m, start, 8 * lane, size), fetch_quad(m, start, 8 * lane + 4, size));
}

vec4 decode_half(uint m, Piece piece, uint which, uint size)
{
    if (run_of(m) == 8)
        piece.second = width_of(m) == 16 ? piece.first.zwzw : piece.first.yyyy;
    return decode_quad(m, which == 0 ? piece.first : piece.second, 8 * lane + 4 * which, size);
}

void fetch_keys(Run run)
{
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const bool present = is_present(run, i);
        keys[i] = fetch_piece(KEYS, offset_in_run(KEYS, run, i), shape.key_size * uint(present));
        if (has(KEY_SCALES))
            key_scales[i] = fetch_one(KEY_SCALES, offset_in_run(KEY_SCALES, run, i), present);
    }
}

void fetch_values_and_masks(Run run)
{
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const bool present = is_present(run, i);
        values[i] = fetch_piece(VALUES, offset_in_run(VALUES, run, i), shape.value_size * uint(present));
        if (has(VALUE_SCALES))
            value_scales[i] = fetch_one(VALUE_SCALES, offset_in_run(VALUE_SCALES, run, i), present);
    }
    [[unroll]] for (uint n = 0; n < (has(MASK) ? LANE_SCORES : 0); n++) {
        const int key = run.first + int(own_score(n).y);
        const uint start = row_offset(MASK, first_row + own_score(n).x);
        masks[n] = fetch_one(MASK, start + key * operands[MASK].element, holds(needed, key));
    }
}

vec4 scales_of(uint m, uvec4 bits, Run run)
{
    vec4 scales;
    [[unroll]] for (uint i = 0; i < 4; i++)
        scales[i] = decode_scale(m, bits[i], is_present(run, i));
    return scales;
}

// ---- One block ----

// The products of a key that is not present may be anything.
void multiply_keys(Run run)
{
    vec4 products[ROWS];
    [[unroll]] for (uint row = 0; row < ROWS; row++)
        products[row] = vec4(0);
    [[unroll]] for (uint which = 0; which < 2; which++) {
        vec4 k[4];
        [[unroll]] for (uint i = 0; i < 4; i++)
            k[i] = decode_half(KEYS, keys[i], which, shape.key_size);
        [[unroll]] for (uint row = 0; row < ROWS; row++) {
            const vec4 q = staged_queries[row * HEAD_QUADS + which * LANES + lane];
            [[unroll]] for (uint j = 0; j < 4; j++)
                products[row] = fma(vec4(q[j]), vec4(k[0][j], k[1][j], k[2][j], k[3][j]), products[row]);
        }
    }
    const vec4 scales = scales_of(KEY_SCALES, key_scales, run);
    [[unroll]] for (uint row = 0; row < ROWS; row++)
        exchanged[(slot * ROWS + row) * (LANES + 1) + lane] = products[row] * scales;
}

void complete_scores(Run run)
{
    [[unroll]] for (uint n = 0; n < LANE_SCORES; n++) {
        const uint row = own_score(n).x, i = own_score(n).y;
        if (row < ROWS) {
            vec4 parts = vec4(0);
            [[unroll]] for (uint from = 0; from < LANES; from++)
                parts[from % 4] += exchanged[(slot * ROWS + row) * (LANES + 1) + from][i];
            const bool seen = holds(keys_of_rows(first_row + row, first_row + row), run.first + int(i));
            const float score = settle((parts.x + parts.y) + (parts.z + parts.w), masks[n]);
            scores[slot * SLOT_SCORES + 4 * row + i] = hide_unless(all(bvec2(seen, is_present(run, i))), score);
        }
    }
}

void fade(uint row, float to)
{
    const float factor = weight_of(largest[row], to);
    largest[row] = to;
    totals[row] *= factor;
    sums[row][0] *= factor;
    sums[row][1] *= factor;
}

void add_values(Run run)
{
    vec4 weights[ROWS];
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        const uint at = slot * SLOT_SCORES + 4 * row;
        const vec4 s = vec4(scores[at], scores[at + 1], scores[at + 2], scores[at + 3]);
        fade(row, larger(larger(larger(larger(largest[row], s.x), s.y), s.z), s.w));
        const vec4 w = weights_of(s, vec4(largest[row]));
        totals[row] += (w.x + w.y) + (w.z + w.w);
        weights[row] = w * scales_of(VALUE_SCALES, value_scales, run);
    }
    [[unroll]] for (uint i = 0; i < 4; i++) {
        const uint size = shape.value_size * uint(is_present(run, i));
        [[unroll]] for (uint which = 0; which < 2; which++) {
            const vec4 v = decode_half(VALUES, values[i], which, size);
            [[unroll]] for (uint row = 0; row < ROWS; row++)
                sums[row][which] = fma(vec4(weights[row][i]), v, sums[row][which]);
        }
    }
}

// ---- The workgroup ----

// Between a float's bits and an integer that orders as the float does, in either direction.
int order_of(int bits)
{
    return bits ^ (bits >> 31 & 0x7fffffff);
}

float largest_of_row(uint row)
{
    return intBitsToFloat(order_of(largest_of_all[row]));
}

// Each of the first threads reads one quad of the queries, and writes one of the results.
bool has_quad() { return gl_LocalInvocationID.x < ROWS * HEAD_QUADS; }
uint own_row() { return slot / 2; }
uint own_column() { return 8 * lane + slot % 2 * 4; }

void join_slots()
{
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        if (lane == 0)
            atomicMax(largest_of_all[row], order_of(floatBitsToInt(largest[row])));
    }
    barrier();
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        fade(row, largest_of_row(row));
        exchanged[(slot * ROWS + row) * HEAD_QUADS + lane] = sums[row][0];
        exchanged[(slot * ROWS + row) * HEAD_QUADS + LANES + lane] = sums[row][1];
        if (lane == 0)
            scores[row * SLOTS + slot] = totals[row];
    }
    barrier();
    if (!has_quad())
        return;
    vec4 sum = vec4(0);
    float total = 0;
    [[unroll]] for (uint from = 0; from < SLOTS; from++) {
        sum += exchanged[from * ROWS * HEAD_QUADS + gl_LocalInvocationID.x];
        total += scores[own_row() * SLOTS + from];
    }
    store_results(first_row + own_row(), own_column(), sum, largest_of_row(own_row()), total);
}

void main()
{
    if (!place_group())
        return;
    lane = gl_LocalInvocationID.x % LANES;
    slot = gl_LocalInvocationID.x / LANES;
    first_row = row_tile * ROWS;

    read_length();
    const uvec4 query =
        fetch_quad(QUERIES, row_offset(QUERIES, first_row + own_row()), own_column(), shape.key_size);
    needed = keys_seen(0, shape.queries - 1);
    const int step = int(shape.parts * BLOCK_KEYS);
    int block = (WINDOWED ? needed.x & ~3 : 0) + int(part * BLOCK_KEYS);
    Run run = find_run(block + 4 * int(slot)), next = find_run(run.first + step);
    fetch_keys(run);
    fetch_values_and_masks(run);

    if (has_quad())
        staged_queries[gl_LocalInvocationID.x] =
            decode_quad(QUERIES, query, own_column(), shape.key_size) * shape.scale;
    if (gl_LocalInvocationID.x < ROWS)
        largest_of_all[gl_LocalInvocationID.x] = order_of(floatBitsToInt(LOWEST));
    [[unroll]] for (uint row = 0; row < ROWS; row++) {
        largest[row] = LOWEST;
        totals[row] = 0;
        sums[row][0] = sums[row][1] = vec4(0);
    }
    barrier();

    [[dont_unroll]] for (; block < needed.y; block += step) {
        const bool busy = run.first < needed.y, more = block + step < needed.y;
        if (busy)
            multiply_keys(run);
        if (more)
            fetch_keys(next);
        barrier();
        if (busy)
            complete_scores(run);
        barrier();
        if (busy)
            add_values(run);
        if (!more)
            break;
        run = next;
        next = find_run(run.first + step);
        fetch_values_and_masks(run);
    }
    join_slots();
}
