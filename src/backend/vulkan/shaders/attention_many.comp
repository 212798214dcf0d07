// Attention for many queries. A workgroup takes a tile of rows through its keys, a block at a time:
// a product for the block's scores, a step of the softmax, and a product of the weights and the
// values. Both products go in stages through shared memory, as in gemm.comp, while the next stage
// is on its way into registers. The queries are staged again for each block, so that shared memory
// does not grow with the size of a head.
//
// A thread keeps four rows, as the lanes of its vectors, so the rest of its work is on registers.
#version 460
#include "attention.glsl"

layout(constant_id = 11) const uint ACROSS = 16; // Threads that have different rows.
layout(constant_id = 12) const uint DOWN = 8; // Those that have different keys, and columns.
layout(constant_id = 13) const uint THREAD_QUADS = 1; // Of columns.
layout(constant_id = 14) const uint STAGE_KEYS = 16; // Of a stage of the values.
layout(constant_id = 15) const uint SHARED_QUADS = 2048;
layout(constant_id = 16) const bool ROLLED = false; // For short code.

const uint THREADS = ACROSS * DOWN, TILE_ROWS = 4 * ACROSS, TILE_QUADS = THREAD_QUADS * DOWN;
const uint BLOCK_KEYS = 64, THREAD_KEYS = BLOCK_KEYS / DOWN;

// A stage of the queries and the keys has this many quads of each. The odd pitch spreads
// neighbouring tokens over the banks.
const uint STAGE_QUADS = 8, PITCH = STAGE_QUADS + 1, LOAD_TOKENS = THREADS / STAGE_QUADS;
const uint QUERY_LOADS = TILE_ROWS / LOAD_TOKENS, KEY_LOADS = BLOCK_KEYS / LOAD_TOKENS;
const uint VALUE_LOADS = STAGE_KEYS * TILE_QUADS / THREADS;

// The queries as [TILE_ROWS][PITCH] and the keys as [BLOCK_KEYS][PITCH]. Later, in their place, the
// weights as [BLOCK_KEYS][ACROSS] and the values as [STAGE_KEYS][TILE_QUADS].
shared vec4 staged[SHARED_QUADS];
const uint KEYS_AT = TILE_ROWS * PITCH, VALUES_AT = BLOCK_KEYS * ACROSS;

// What each thread has found for its rows, as [DOWN][ACROSS].
shared vec4 findings[THREADS];

// A quad of a key or a value as it is stored, and its scale.
struct Entry {
    uvec4 bits;
    uint scale;
    bool present;
};

// These arrays stay in registers only while every index is a constant.
uint across, down, first_row;
ivec2 needed; // The keys that any row of the tile sees.
uint query_starts[QUERY_LOADS];
uvec4 next_queries[QUERY_LOADS];
Entry next_keys[KEY_LOADS], next_values[VALUE_LOADS];
vec4 scores[THREAD_KEYS], sums[4 * THREAD_QUADS], largest, totals;

// A thread's rows are ACROSS apart, and its keys and quads DOWN, so that neighbours read
// neighbouring banks.
uint own_row(uint i) { return first_row + across + i * ACROSS; }
uint own_key(uint i) { return down + i * DOWN; }

// ---- Staging ----

Entry fetch_entry(uint m, uint scales, uint page, int key, uint column, uint size)
{
    const uint token = token_of(key);
    const bool present = all(bvec2(holds(needed, key), is_in_pool(page)));
    return Entry(fetch_quad(m, entry_offset(m, page, token), column, size * uint(present)),
                 has(scales) ? fetch_one(scales, entry_offset(scales, page, token), present) : 0,
                 present);
}

vec4 decode_entry(uint m, uint scales, Entry entry, uint column, uint size)
{
    return decode_quad(m, entry.bits, column, size * uint(entry.present)) *
           decode_scale(scales, entry.scale, entry.present);
}

uint loaded_token(uint load)
{
    return gl_LocalInvocationID.x / STAGE_QUADS + load * LOAD_TOKENS;
}

void fetch_queries_and_keys(int block, uint first_column)
{
    const uint column = first_column + gl_LocalInvocationID.x % STAGE_QUADS * 4;
    uint pages[KEY_LOADS];
    [[unroll]] for (uint load = 0; load < KEY_LOADS; load++)
        pages[load] = page_of(block + int(loaded_token(load)));
    [[unroll]] for (uint load = 0; load < QUERY_LOADS; load++)
        next_queries[load] = fetch_quad(QUERIES, query_starts[load], column, shape.key_size);
    [[unroll]] for (uint load = 0; load < KEY_LOADS; load++)
        next_keys[load] =
            fetch_entry(KEYS, KEY_SCALES, pages[load], block + int(loaded_token(load)), column, shape.key_size);
}

void share_queries_and_keys(uint first_column)
{
    const uint quad = gl_LocalInvocationID.x % STAGE_QUADS, column = first_column + 4 * quad;
    [[unroll]] for (uint load = 0; load < QUERY_LOADS; load++)
        staged[loaded_token(load) * PITCH + quad] =
            decode_quad(QUERIES, next_queries[load], column, shape.key_size) * shape.scale;
    [[unroll]] for (uint load = 0; load < KEY_LOADS; load++)
        staged[KEYS_AT + loaded_token(load) * PITCH + quad] =
            decode_entry(KEYS, KEY_SCALES, next_keys[load], column, shape.key_size);
}

// A thread's place in a stage of the values, and the key and the column there.
uint value_place(uint load) { return gl_LocalInvocationID.x + load * THREADS; }
int value_key(uint load) { return int(value_place(load) / TILE_QUADS); }
uint value_column(uint load) { return 4 * (column_tile * TILE_QUADS + value_place(load) % TILE_QUADS); }

void fetch_values(int first_key)
{
    uint pages[VALUE_LOADS];
    [[unroll]] for (uint load = 0; load < VALUE_LOADS; load++)
        pages[load] = page_of(first_key + value_key(load));
    [[unroll]] for (uint load = 0; load < VALUE_LOADS; load++)
        next_values[load] = fetch_entry(VALUES, VALUE_SCALES, pages[load], first_key + value_key(load),
                                        value_column(load), shape.value_size);
}

void share_values()
{
    [[unroll]] for (uint load = 0; load < VALUE_LOADS; load++)
        staged[VALUES_AT + value_place(load)] =
            decode_entry(VALUES, VALUE_SCALES, next_values[load], value_column(load), shape.value_size);
}

// ---- One block ----

void multiply_quad(uint quad)
{
    vec4 q[4];
    [[unroll]] for (uint i = 0; i < 4; i++)
        q[i] = staged[(across + i * ACROSS) * PITCH + quad];
    [[unroll]] for (uint i = 0; i < THREAD_KEYS; i++) {
        const vec4 k = staged[KEYS_AT + own_key(i) * PITCH + quad];
        [[unroll]] for (uint j = 0; j < 4; j++)
            scores[i] = fma(vec4(q[0][j], q[1][j], q[2][j], q[3][j]), vec4(k[j]), scores[i]);
    }
}

// The first stage has been fetched, and that of the next block is.
void find_scores(int block, int next_block)
{
    [[unroll]] for (uint i = 0; i < THREAD_KEYS; i++)
        scores[i] = vec4(0);
    [[dont_unroll]] for (uint column = 0; column < shape.key_size;) {
        barrier();
        share_queries_and_keys(column);
        barrier();
        column += 4 * STAGE_QUADS;
        const bool last = column >= shape.key_size;
        fetch_queries_and_keys(last ? next_block : block, last ? 0 : column);
        if (ROLLED) {
            [[dont_unroll]] for (uint quad = 0; quad < STAGE_QUADS; quad++)
                multiply_quad(quad);
        } else {
            [[unroll]] for (uint quad = 0; quad < STAGE_QUADS; quad++)
                multiply_quad(quad);
        }
    }
}

void settle_scores(int block)
{
    uvec4 masks[THREAD_KEYS];
    [[unroll]] for (uint row = 0; row < (has(MASK) ? 4 : 0); row++) {
        const uint start = row_offset(MASK, own_row(row));
        [[unroll]] for (uint i = 0; i < THREAD_KEYS; i++) {
            const int key = block + int(own_key(i));
            masks[i][row] = fetch_one(MASK, start + key * operands[MASK].element, key < needed.y);
        }
    }
    [[unroll]] for (uint i = 0; i < THREAD_KEYS; i++) {
        const bool in_pool = is_in_pool(page_of(block + int(own_key(i))));
        [[unroll]] for (uint row = 0; row < 4; row++)
            scores[i][row] = hide_unless(in_pool, settle(scores[i][row], has(MASK) ? masks[i][row] : 0));
    }

    // Most blocks are among the keys that every row sees.
    const ivec2 by_all = keys_of_rows(first_row + TILE_ROWS - 1, first_row);
    [[dont_flatten]] if (block < by_all.x || block + int(BLOCK_KEYS) > by_all.y) {
        [[unroll]] for (uint row = 0; row < 4; row++) {
            const ivec2 seen = keys_of_rows(own_row(row), own_row(row));
            [[unroll]] for (uint i = 0; i < THREAD_KEYS; i++)
                scores[i][row] = hide_unless(holds(seen, block + int(own_key(i))), scores[i][row]);
        }
    }
}

// A thread's totals are those of its own keys, until the end.
void share_weights()
{
    vec4 top = largest;
    [[unroll]] for (uint i = 0; i < THREAD_KEYS; i++) {
        [[unroll]] for (uint row = 0; row < 4; row++)
            top[row] = larger(top[row], scores[i][row]);
    }
    findings[down * ACROSS + across] = top;
    barrier();
    [[unroll]] for (uint i = 0; i < DOWN; i++)
        top = max(top, findings[i * ACROSS + across]);

    const vec4 factors = weights_of(largest, top);
    largest = top;
    totals *= factors;
    [[unroll]] for (uint i = 0; i < 4 * THREAD_QUADS; i++)
        sums[i] *= factors;
    [[unroll]] for (uint i = 0; i < THREAD_KEYS; i++) {
        const vec4 weights = weights_of(scores[i], top);
        totals += weights;
        staged[own_key(i) * ACROSS + across] = weights;
    }
}

void add_value(uint first_key, uint key)
{
    const vec4 weights = staged[(first_key + key) * ACROSS + across];
    [[unroll]] for (uint quad = 0; quad < THREAD_QUADS; quad++) {
        const vec4 v = staged[VALUES_AT + key * TILE_QUADS + down + quad * DOWN];
        [[unroll]] for (uint j = 0; j < 4; j++)
            sums[4 * quad + j] = fma(weights, vec4(v[j]), sums[4 * quad + j]);
    }
}

// The first stage has been fetched.
void add_values(int block)
{
    const uint count = min(BLOCK_KEYS, uint(needed.y - block));
    [[dont_unroll]] for (uint first = 0; first < count; first += STAGE_KEYS) {
        if (first > 0)
            barrier();
        share_values();
        barrier();
        if (first + STAGE_KEYS < count)
            fetch_values(block + int(first + STAGE_KEYS));
        if (ROLLED) {
            [[dont_unroll]] for (uint key = 0; key < STAGE_KEYS; key++)
                add_value(first, key);
        } else {
            [[unroll]] for (uint key = 0; key < STAGE_KEYS; key++)
                add_value(first, key);
        }
    }
}

// ---- The workgroup ----

void finish_tile()
{
    findings[down * ACROSS + across] = totals;
    barrier();
    totals = vec4(0);
    [[unroll]] for (uint i = 0; i < DOWN; i++)
        totals += findings[i * ACROSS + across];
    [[unroll]] for (uint row = 0; row < 4; row++) {
        [[unroll]] for (uint quad = 0; quad < THREAD_QUADS; quad++) {
            const uint at = 4 * quad;
            store_results(own_row(row), 4 * (column_tile * TILE_QUADS + down + quad * DOWN),
                          vec4(sums[at][row], sums[at + 1][row], sums[at + 2][row], sums[at + 3][row]),
                          largest[row], totals[row]);
        }
    }
}

void main()
{
    if (!place_group())
        return;
    // Shared memory serves pairs of threads that read the same quad sooner than a run of different
    // ones.
    const uint thread = gl_LocalInvocationID.x;
    across = thread / 2 % ACROSS;
    down = thread % 2 + thread / (2 * ACROSS) * 2;
    first_row = row_tile * TILE_ROWS;

    read_length();
    needed = keys_of_rows(first_row, first_row + TILE_ROWS - 1);
    [[unroll]] for (uint load = 0; load < QUERY_LOADS; load++)
        query_starts[load] = row_offset(QUERIES, first_row + loaded_token(load));
    largest = vec4(LOWEST);
    totals = vec4(0);
    [[unroll]] for (uint i = 0; i < 4 * THREAD_QUADS; i++)
        sums[i] = vec4(0);

    // Parts take blocks in turn, counted from key 0, so that a piece of a job gives the whole's bits.
    const uint skipped = divide(uint(needed.x) / BLOCK_KEYS + shape.parts - 1 - part, shape.by_parts);
    const int step = int(shape.parts * BLOCK_KEYS);
    int block = int(skipped) * step + int(part * BLOCK_KEYS);
    fetch_queries_and_keys(block, 0);
    [[dont_unroll]] for (; block < needed.y; block += step) {
        find_scores(block, block + step);
        fetch_values(block);
        settle_scores(block);
        share_weights();
        add_values(block);
    }
    finish_tile();
}
