// Attention for many queries of float16, on cooperative matrices. A workgroup takes a tile of rows
// through its keys, a block at a time, while the next block is on its way into registers.
//
// Each thread has one row. Its subgroup keeps the queries and the sums of its rows as matrices, whose
// layout is the driver's secret, so the scores pass through shared memory to the threads, and the
// weights, rounded to float16, pass back.
#version 460
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require

#include "../attention.glsl"

layout(constant_id = 11) const uint MATRIX_ROWS = 16;
layout(constant_id = 12) const uint MATRIX_COLUMNS = 16;
layout(constant_id = 13) const uint MATRIX_DEPTH = 16;
layout(constant_id = 14) const uint SUBGROUP_SIZE = 32;
layout(constant_id = 15) const uint KEY_SIZE = 64; // Rounded up to a multiple of 16.
layout(constant_id = 16) const uint TILE_COLUMNS = 64; // A multiple of 32.

const uint THREADS = 4 * SUBGROUP_SIZE, BLOCK_KEYS = 32;
const uint DOWN = SUBGROUP_SIZE / MATRIX_ROWS, ACROSS = TILE_COLUMNS / MATRIX_COLUMNS;
const uint KEY_STEPS = KEY_SIZE / MATRIX_DEPTH;

// Entries are staged in octets, of eight elements. The odd pitches spread lines over the banks.
const uint KEY_OCTETS = KEY_SIZE / 8, KEY_PITCH = KEY_OCTETS + 1;
const uint VALUE_OCTETS = TILE_COLUMNS / 8, VALUE_PITCH = VALUE_OCTETS + 1;
const uint KEY_LOADS = (BLOCK_KEYS * KEY_OCTETS + THREADS - 1) / THREADS;
const uint VALUE_LOADS = (BLOCK_KEYS * VALUE_OCTETS + THREADS - 1) / THREADS;

// Each row has a line of 8 quads, which only its subgroup touches. It holds in turn 64 elements of the
// query; a block's scores; its weights, and 16 copies of the factor on the earlier sums; and 32 sums.
// The quad after it ends up with the row's largest score and total.
const uint LINE_QUADS = 8, LINE_PITCH = LINE_QUADS + 1, FACTORS_AT = 4;
const uint KEYS_AT = THREADS * LINE_PITCH, VALUES_AT = KEYS_AT + BLOCK_KEYS * KEY_PITCH;
shared uvec4 staged[VALUES_AT + BLOCK_KEYS * VALUE_PITCH];
shared bool keys_present[BLOCK_KEYS];

#define Sums coopmat<float, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator>
#define Left coopmat<float16_t, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_DEPTH, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, MATRIX_DEPTH, MATRIX_COLUMNS, gl_MatrixUseB>
const int BY_ROWS = gl_CooperativeMatrixLayoutRowMajor, BY_COLUMNS = gl_CooperativeMatrixLayoutColumnMajor;

// These arrays stay in registers only while every index is a constant.
uint first_row;
ivec2 needed; // The keys that any row of the tile sees.
Left queries[DOWN * KEY_STEPS];
Sums sums[DOWN * ACROSS];
uvec4 fetched[KEY_LOADS + VALUE_LOADS];
bool present[KEY_LOADS + VALUE_LOADS];
float largest, total;

uint own_place() { return gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID; }
uint own_line() { return own_place() * LINE_PITCH; }

// The first line of one of the subgroup's rows of matrices.
uint matrix_line(uint i) { return (gl_SubgroupID * SUBGROUP_SIZE + i * MATRIX_ROWS) * LINE_PITCH; }

// Between lines and memory, neighbouring threads take neighbouring quads of a line, so that they touch
// whole sectors. This is the line and the quad of a thread's turn.
uvec2 shared_place(uint turn)
{
    const uint index = turn * SUBGROUP_SIZE + gl_SubgroupInvocationID;
    return uvec2(gl_SubgroupID * SUBGROUP_SIZE + index / LINE_QUADS, index % LINE_QUADS);
}

void hand_over_lines()
{
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

// ---- Staging ----

// Eight columns of a head, which has `size` of them. The caller drops it if it has none.
uvec4 fetch_octet(uint m, uint start, uint column, uint size)
{
    if (run_of(m) == 8)
        return fetch_run(m, (start + column) / 8, 8, column < size);
    uvec2 pairs[2];
    [[unroll]] for (uint i = 0; i < 2; i++) {
        const uint first = column + 4 * i;
        const uvec4 columns = first + uvec4(0, 1, 2, 3) * uint(run_of(m) == 1);
        const uvec4 bits = mix(uvec4(0), fetch_quad(m, start, first, size), lessThan(columns, uvec4(size)));
        pairs[i] = run_of(m) == 1 ? bits.xz | bits.yw << 16 : bits.xy;
    }
    return uvec4(pairs[0], pairs[1]);
}

void load_queries()
{
    [[unroll]] for (uint first = 0; first < KEY_SIZE; first += 8 * LINE_QUADS) {
        [[unroll]] for (uint i = 0; i < LINE_QUADS; i++) {
            const uvec2 place = shared_place(i);
            const uint start = row_offset(QUERIES, first_row + place.x), column = first + 8 * place.y;
            const uvec4 octet = fetch_octet(QUERIES, start, column, shape.key_size);
            staged[place.x * LINE_PITCH + place.y] = mix(uvec4(0), octet, bvec4(column < shape.key_size));
        }
        hand_over_lines();
        [[unroll]] for (uint at = 0; at < DOWN * KEY_STEPS; at++) {
            const uint column = at % KEY_STEPS * MATRIX_DEPTH - first;
            if (column < 8 * LINE_QUADS)
                coopMatLoad(queries[at], staged, matrix_line(at / KEY_STEPS) + column / 8, LINE_PITCH, BY_ROWS);
        }
        hand_over_lines();
    }
}

uint octets_of(uint m) { return m == KEYS ? KEY_OCTETS : VALUE_OCTETS; }
uint loads_of(uint m) { return m == KEYS ? KEY_LOADS : VALUE_LOADS; }
uint first_load(uint m) { return m == KEYS ? 0 : KEY_LOADS; }

// The key within a block, and the octet, of one of a thread's loads. The last may be past the block.
uvec2 place_of(uint m, uint load)
{
    const uint index = gl_LocalInvocationID.x + load * THREADS;
    return uvec2(index / octets_of(m), index % octets_of(m));
}

void fetch_entries(uint m, int block)
{
    const uint size = m == KEYS ? shape.key_size : shape.value_size;
    [[unroll]] for (uint load = 0; load < loads_of(m); load++) {
        const int key = block + int(place_of(m, load).x);
        const uint column = (m == KEYS ? 0 : column_tile * TILE_COLUMNS) + 8 * place_of(m, load).y;
        const uint page = page_of(key);
        const bool wanted = all(bvec3(holds(needed, key), is_in_pool(page), column < size));
        fetched[first_load(m) + load] = fetch_octet(m, entry_offset(m, page, token_of(key)), column, size * uint(wanted));
        present[first_load(m) + load] = wanted;
    }
}

void share_entries(uint m)
{
    [[unroll]] for (uint load = 0; load < loads_of(m); load++) {
        const uvec2 place = place_of(m, load);
        const bool wanted = present[first_load(m) + load];
        if (place.x < BLOCK_KEYS) {
            staged[(m == KEYS ? KEYS_AT : VALUES_AT) + place.x * (octets_of(m) + 1) + place.y] =
                mix(uvec4(0), fetched[first_load(m) + load], bvec4(wanted));
            if (PAGED && m == KEYS && place.y == 0)
                keys_present[place.x] = wanted;
        }
    }
}

// ---- One block ----

void share_scores()
{
    [[unroll]] for (uint key = 0; key < BLOCK_KEYS; key += MATRIX_COLUMNS) {
        Sums scores[DOWN];
        [[unroll]] for (uint i = 0; i < DOWN; i++)
            scores[i] = Sums(0);
        [[unroll]] for (uint step = 0; step < KEY_STEPS; step++) {
            Right keys;
            coopMatLoad(keys, staged, KEYS_AT + key * KEY_PITCH + step * MATRIX_DEPTH / 8, KEY_PITCH, BY_COLUMNS);
            [[unroll]] for (uint i = 0; i < DOWN; i++)
                scores[i] = coopMatMulAdd(queries[i * KEY_STEPS + step], keys, scores[i]);
        }
        [[unroll]] for (uint i = 0; i < DOWN; i++)
            coopMatStore(scores[i], staged, matrix_line(i) + key / 4, LINE_PITCH, BY_ROWS);
    }
}

float scores[BLOCK_KEYS];

void settle_scores(int block)
{
    const uint row = first_row + own_place();
    [[unroll]] for (uint quad = 0; quad < LINE_QUADS; quad++) {
        precise vec4 scaled = uintBitsToFloat(staged[own_line() + quad]) * shape.scale;
        [[unroll]] for (uint i = 4 * quad; i < 4 * quad + 4; i++) {
            const int key = block + int(i);
            const uint mask =
                has(MASK) ? fetch_one(MASK, row_offset(MASK, row) + key * operands[MASK].element, key < needed.y) : 0;
            scores[i] = hide_unless(PAGED ? keys_present[i] : true, settle(scaled[i % 4], mask));
        }
    }

    // Most blocks are among the keys that every row sees.
    const ivec2 by_all = keys_of_rows(first_row + THREADS - 1, first_row);
    [[dont_flatten]] if (block < by_all.x || block + int(BLOCK_KEYS) > by_all.y) {
        const ivec2 seen = keys_of_rows(row, row);
        [[unroll]] for (uint i = 0; i < BLOCK_KEYS; i++)
            scores[i] = hide_unless(holds(seen, block + int(i)), scores[i]);
    }
}

void share_weights()
{
    float top = largest;
    [[unroll]] for (uint i = 0; i < BLOCK_KEYS; i++)
        top = larger(top, scores[i]);
    const float factor = weight_of(largest, top);
    largest = top;

    vec2 added = vec2(0);
    [[unroll]] for (uint octet = 0; octet < BLOCK_KEYS / 8; octet++) {
        uvec4 halves;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            const uint at = 8 * octet + 2 * i;
            const vec2 weights = vec2(weight_of(scores[at], top), weight_of(scores[at + 1], top));
            halves[i] = packHalf2x16(weights);
            // Rounding toward zero would shrink the results, unless their total shrinks as well.
            added += PACKS_TO_NEAREST ? weights : unpackHalf2x16(halves[i]);
        }
        staged[own_line() + octet] = halves;
    }
    total = fma(total, factor, added.x + added.y);
    [[unroll]] for (uint i = 0; i < MATRIX_COLUMNS / 4; i++)
        staged[own_line() + FACTORS_AT + i] = uvec4(floatBitsToUint(factor));
}

void add_values()
{
    [[unroll]] for (uint i = 0; i < DOWN; i++) {
        Sums factors;
        coopMatLoad(factors, staged, matrix_line(i) + FACTORS_AT, LINE_PITCH, BY_ROWS);
        [[unroll]] for (uint j = 0; j < ACROSS; j++)
            sums[i * ACROSS + j] = sums[i * ACROSS + j] * factors;
    }
    [[unroll]] for (uint key = 0; key < BLOCK_KEYS; key += MATRIX_DEPTH) {
        Left weights[DOWN];
        [[unroll]] for (uint i = 0; i < DOWN; i++)
            coopMatLoad(weights[i], staged, matrix_line(i) + key / 8, LINE_PITCH, BY_ROWS);
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            Right values;
            coopMatLoad(values, staged, VALUES_AT + key * VALUE_PITCH + j * MATRIX_COLUMNS / 8, VALUE_PITCH, BY_ROWS);
            [[unroll]] for (uint i = 0; i < DOWN; i++)
                sums[i * ACROSS + j] = coopMatMulAdd(weights[i], values, sums[i * ACROSS + j]);
        }
    }
}

// ---- The workgroup ----

void finish_tile()
{
    staged[own_line() + LINE_QUADS] = floatBitsToUint(vec4(largest, total, 0, 0));
    [[dont_unroll]] for (uint first = 0; first < TILE_COLUMNS; first += 4 * LINE_QUADS) {
        hand_over_lines();
        [[unroll]] for (uint at = 0; at < DOWN * ACROSS; at++) {
            const uint column = at % ACROSS * MATRIX_COLUMNS - first;
            if (column < 4 * LINE_QUADS)
                coopMatStore(sums[at], staged, matrix_line(at / ACROSS) + column / 4, LINE_PITCH, BY_ROWS);
        }
        hand_over_lines();
        [[unroll]] for (uint i = 0; i < LINE_QUADS; i++) {
            const uvec2 place = shared_place(i);
            const vec4 extras = uintBitsToFloat(staged[place.x * LINE_PITCH + LINE_QUADS]);
            store_results(first_row + place.x, column_tile * TILE_COLUMNS + first + 4 * place.y,
                          uintBitsToFloat(staged[place.x * LINE_PITCH + place.y]), extras.x, extras.y);
        }
    }
}

void main()
{
    if (!place_group())
        return;
    first_row = row_tile * THREADS;
    read_length();
    needed = keys_of_rows(first_row, first_row + THREADS - 1);
    const uint own_first = first_row + gl_SubgroupID * SUBGROUP_SIZE;
    const ivec2 own_keys = keys_of_rows(own_first, own_first + SUBGROUP_SIZE - 1);

    // Parts take blocks in turn, counted from key 0, so that a piece of a job gives the whole's bits.
    const uint skipped = divide(uint(needed.x) / BLOCK_KEYS + shape.parts - 1 - part, shape.by_parts);
    const int step = int(shape.parts * BLOCK_KEYS);
    int block = int(skipped) * step + int(part * BLOCK_KEYS);
    fetch_entries(KEYS, block);
    fetch_entries(VALUES, block);
    load_queries();
    largest = LOWEST;
    total = 0;
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++)
        sums[i] = Sums(0);
    [[dont_unroll]] for (; block < needed.y; block += step) {
        barrier();
        share_entries(KEYS);
        share_entries(VALUES);
        barrier();
        if (block + step < needed.y) {
            fetch_entries(KEYS, block + step);
            fetch_entries(VALUES, block + step);
        }
        // An idle subgroup hands its lines over too, since lavapipe counts that as a barrier of all.
        const bool busy = own_first < shape.rows && block < own_keys.y && block + int(BLOCK_KEYS) > own_keys.x;
        if (busy)
            share_scores();
        hand_over_lines();
        if (busy) {
            settle_scores(block);
            share_weights();
        }
        hand_over_lines();
        if (busy)
            add_values();
    }
    finish_tile();
}
