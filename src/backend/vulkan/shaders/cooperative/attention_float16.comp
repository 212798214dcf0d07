// Attention for many queries of float16, on cooperative matrices. A workgroup takes a tile of rows
// through its keys, a block at a time, while the next block is on its way into registers.
//
// A subgroup keeps the queries, the scores and the sums of its rows as matrices, whose layout is the
// driver's secret. So the softmax has no largest score to subtract, but for each row a reference
// that is not far below it. Only when a score passes that do the scores go through shared memory, to
// a thread for each row. A row's reference follows from its own scores, whatever rows are beside it.
#version 460
#extension GL_EXT_shader_explicit_arithmetic_types_float16 : require
#extension GL_KHR_cooperative_matrix : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_basic : require
#extension GL_KHR_shader_subgroup_vote : require

#include "../attention.glsl"

layout(constant_id = 11) const uint MATRIX_ROWS = 16;
layout(constant_id = 12) const uint MATRIX_COLUMNS = 16;
layout(constant_id = 13) const uint MATRIX_DEPTH = 16;
layout(constant_id = 14) const uint SUBGROUP_SIZE = 32;
layout(constant_id = 15) const uint KEY_SIZE = 64; // Rounded up to a multiple of 16.
layout(constant_id = 16) const uint TILE_COLUMNS = 64; // A multiple of 32.
layout(constant_id = 17) const uint DOWN = 1; // A subgroup's rows of matrices. It has a thread for each row.

const uint THREADS = 4 * SUBGROUP_SIZE, OWN_ROWS = DOWN * MATRIX_ROWS, TILE_ROWS = 4 * OWN_ROWS;
const uint BLOCK_KEYS = 32, KEY_STEPS = KEY_SIZE / MATRIX_DEPTH;
const uint ACROSS = TILE_COLUMNS / MATRIX_COLUMNS, SCORES_ACROSS = BLOCK_KEYS / MATRIX_COLUMNS;

// How far a score may be above its reference. The weights then stay well within float16.
const float SLACK = 7;

// Entries are staged in octets, of eight elements. The odd pitches spread lines over the banks.
const uint KEY_OCTETS = KEY_SIZE / 8, KEY_PITCH = KEY_OCTETS + 1;
const uint VALUE_OCTETS = TILE_COLUMNS / 8, VALUE_PITCH = VALUE_OCTETS + 1;
const uint KEY_LOADS = (BLOCK_KEYS * KEY_OCTETS + THREADS - 1) / THREADS;
const uint VALUE_LOADS = (BLOCK_KEYS * VALUE_OCTETS + THREADS - 1) / THREADS;

// Each row has a line of 8 quads, which only its subgroup touches. It holds in turn 64 elements of the
// query; a block's biases, its scores and its weights; and 32 sums. The quad after it ends up with the
// row's reference and total.
const uint LINE_QUADS = 8, LINE_PITCH = LINE_QUADS + 1, TURNS = OWN_ROWS * LINE_QUADS / SUBGROUP_SIZE;
const uint KEYS_AT = TILE_ROWS * LINE_PITCH, VALUES_AT = KEYS_AT + BLOCK_KEYS * KEY_PITCH;
shared uvec4 staged[VALUES_AT + BLOCK_KEYS * VALUE_PITCH];
shared float references[TILE_ROWS];
shared bool keys_present[BLOCK_KEYS];

#define Sums coopmat<float, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator>
#define Rounded coopmat<float16_t, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_COLUMNS, gl_MatrixUseAccumulator>
#define Left coopmat<float16_t, gl_ScopeSubgroup, MATRIX_ROWS, MATRIX_DEPTH, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, MATRIX_DEPTH, MATRIX_COLUMNS, gl_MatrixUseB>
const int BY_ROWS = gl_CooperativeMatrixLayoutRowMajor, BY_COLUMNS = gl_CooperativeMatrixLayoutColumnMajor;

// These arrays stay in registers only while every index is a constant.
uint first_row;
ivec2 needed; // The keys that any row of the tile sees.
Left queries[DOWN * KEY_STEPS];
Sums scores[DOWN * SCORES_ACROSS], sums[DOWN * ACROSS];
Sums totals[DOWN]; // Of the weights, in every column.
uvec4 fetched[KEY_LOADS + VALUE_LOADS];
bool present[KEY_LOADS + VALUE_LOADS];

// The place in the tile of one of the subgroup's rows, and where that row's line starts.
uint own_row(uint i) { return gl_SubgroupID * OWN_ROWS + i; }
uint own_line(uint i) { return own_row(i) * LINE_PITCH; }
bool has_row() { return OWN_ROWS == SUBGROUP_SIZE || gl_SubgroupInvocationID < OWN_ROWS; }

// The first line of one of the subgroup's rows of matrices.
uint matrix_line(uint i) { return own_line(i * MATRIX_ROWS); }

// Between lines and memory, neighbouring threads take neighbouring quads of a line, so that they touch
// whole sectors. This is the line and the quad of a thread's turn.
uvec2 shared_place(uint turn)
{
    const uint index = turn * SUBGROUP_SIZE + gl_SubgroupInvocationID;
    return uvec2(own_row(index / LINE_QUADS), index % LINE_QUADS);
}

// lavapipe would count a subgroup's barrier as one of all. Its subgroups run in step without one.
void hand_over_lines()
{
    if (SOFTWARE_DEVICE)
        subgroupMemoryBarrierShared();
    else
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
        [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
            const uvec2 place = shared_place(turn);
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

// Where a matrix of the scores is in the lines.
uint place_of_scores(uint at, uint per_quad)
{
    return matrix_line(at / SCORES_ACROSS) + at % SCORES_ACROSS * MATRIX_COLUMNS / per_quad;
}

// Those of a row of matrices, each in every column.
Sums load_references(uint i)
{
    Sums matrix;
    coopMatLoad(matrix, references, own_row(i * MATRIX_ROWS), 0, BY_COLUMNS);
    return matrix;
}

void find_scores()
{
    [[unroll]] for (uint at = 0; at < DOWN * SCORES_ACROSS; at++)
        scores[at] = Sums(0);
    [[unroll]] for (uint step = 0; step < KEY_STEPS; step++) {
        [[unroll]] for (uint j = 0; j < SCORES_ACROSS; j++) {
            Right keys;
            coopMatLoad(keys, staged, KEYS_AT + j * MATRIX_COLUMNS * KEY_PITCH + step * MATRIX_DEPTH / 8, KEY_PITCH, BY_COLUMNS);
            [[unroll]] for (uint i = 0; i < DOWN; i++)
                scores[i * SCORES_ACROSS + j] = coopMatMulAdd(queries[i * KEY_STEPS + step], keys, scores[i * SCORES_ACROSS + j]);
        }
    }
    [[unroll]] for (uint at = 0; at < DOWN * SCORES_ACROSS; at++) {
        [[unroll]] for (int e = 0; e < scores[at].length(); e++) {
            precise float scaled = scores[at][e] * shape.scale;
            scores[at][e] = capped(scaled);
        }
    }
}

bool has_absent_keys()
{
    bool absent = false;
    [[unroll]] for (uint i = 0; i < (PAGED ? BLOCK_KEYS : 0); i += SUBGROUP_SIZE)
        absent = absent || !keys_present[i + gl_SubgroupInvocationID];
    return PAGED && subgroupAny(absent);
}

// The mask's elements, and -∞ for each key that a row does not see.
void add_biases(int block)
{
    hand_over_lines();
    [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
        const uvec2 place = shared_place(turn);
        const uint row = first_row + place.x;
        const ivec2 seen = keys_of_rows(row, row);
        vec4 biases;
        [[unroll]] for (uint i = 0; i < 4; i++) {
            const int key = block + int(4 * place.y + i);
            const uint mask =
                has(MASK) ? fetch_one(MASK, row_offset(MASK, row) + key * operands[MASK].element, key < needed.y) : 0;
            const bool present = PAGED ? keys_present[4 * place.y + i] : true;
            biases[i] = hide_unless(all(bvec2(present, holds(seen, key))), masked(0, mask));
        }
        staged[place.x * LINE_PITCH + place.y] = floatBitsToUint(biases);
    }
    hand_over_lines();
    [[unroll]] for (uint at = 0; at < DOWN * SCORES_ACROSS; at++) {
        Sums biases;
        coopMatLoad(biases, staged, place_of_scores(at, 4), LINE_PITCH, BY_ROWS);
        [[unroll]] for (int e = 0; e < biases.length(); e++)
            scores[at][e] = biased(scores[at][e], biases[e]);
    }
}

bool passes(float score, float reference)
{
    precise float limit = reference + SLACK;
    return all(bvec2(KEEPS_SPECIALS || !is_unseen(score), score > limit));
}

bool any_score_passes(Sums earlier[DOWN])
{
    bvec4 passed = bvec4(false); // One would be a long chain.
    [[unroll]] for (uint i = 0; i < DOWN; i++) {
        [[unroll]] for (int e = 0; e < earlier[i].length(); e++) {
            float top = LOWEST;
            [[unroll]] for (uint j = 0; j < SCORES_ACROSS; j++)
                top = j == 0 && KEEPS_SPECIALS ? scores[i * SCORES_ACROSS][e] : larger(top, scores[i * SCORES_ACROSS + j][e]);
            passed[e % 4] = any(bvec2(passed[e % 4], passes(top, earlier[i][e])));
        }
    }
    return subgroupAny(any(passed));
}

// A row whose reference has been passed takes its largest score as the next.
void raise_references()
{
    hand_over_lines();
    [[unroll]] for (uint at = 0; at < DOWN * SCORES_ACROSS; at++)
        coopMatStore(scores[at], staged, place_of_scores(at, 4), LINE_PITCH, BY_ROWS);
    hand_over_lines();
    if (has_row()) {
        float top = LOWEST;
        [[unroll]] for (uint quad = 0; quad < LINE_QUADS; quad++) {
            const vec4 own = uintBitsToFloat(staged[own_line(gl_SubgroupInvocationID) + quad]);
            top = larger(larger(larger(larger(top, own.x), own.y), own.z), own.w);
        }
        if (passes(top, references[own_row(gl_SubgroupInvocationID)]))
            references[own_row(gl_SubgroupInvocationID)] = top;
    }
    hand_over_lines();
}

// The factors are exactly 1 where a reference has stayed.
void rescale(Sums earlier[DOWN])
{
    [[unroll]] for (uint i = 0; i < DOWN; i++) {
        Sums factors = load_references(i);
        [[unroll]] for (int e = 0; e < factors.length(); e++)
            factors[e] = earlier[i][e] == factors[e] ? 1 : weight_of(earlier[i][e], factors[e]);
        totals[i] = totals[i] * factors;
        [[unroll]] for (uint j = 0; j < ACROSS; j++)
            sums[i * ACROSS + j] = sums[i * ACROSS + j] * factors;
    }
}

// Only through memory can a matrix of sums become a factor.
void share_weights()
{
    Rounded weights[DOWN * SCORES_ACROSS];
    [[unroll]] for (uint at = 0; at < DOWN * SCORES_ACROSS; at++) {
        const Sums row_references = load_references(at / SCORES_ACROSS);
        [[unroll]] for (int e = 0; e < scores[at].length(); e++)
            scores[at][e] = weight_of(scores[at][e], row_references[e]);
        weights[at] = Rounded(scores[at]);
    }
    hand_over_lines();
    [[unroll]] for (uint at = 0; at < DOWN * SCORES_ACROSS; at++)
        coopMatStore(weights[at], staged, place_of_scores(at, 8), LINE_PITCH, BY_ROWS);
    hand_over_lines();
}

// The totals are of the rounded weights, so it does not matter which way a device rounds.
void add_values()
{
    [[unroll]] for (uint key = 0; key < BLOCK_KEYS; key += MATRIX_DEPTH) {
        Left weights[DOWN];
        [[unroll]] for (uint i = 0; i < DOWN; i++) {
            coopMatLoad(weights[i], staged, matrix_line(i) + key / 8, LINE_PITCH, BY_ROWS);
            totals[i] = coopMatMulAdd(weights[i], Right(1), totals[i]);
        }
        [[unroll]] for (uint j = 0; j < ACROSS; j++) {
            Right values;
            coopMatLoad(values, staged, VALUES_AT + key * VALUE_PITCH + j * MATRIX_COLUMNS / 8, VALUE_PITCH, BY_ROWS);
            [[unroll]] for (uint i = 0; i < DOWN; i++)
                sums[i * ACROSS + j] = coopMatMulAdd(weights[i], values, sums[i * ACROSS + j]);
        }
    }
}

// Most blocks are among the keys that all of the subgroup's rows see, and raise no reference. The sums
// stay out of every branch, around which NVIDIA's compiler would copy them twice.
void take_block(int block, ivec2 seen_by_all)
{
    Sums earlier[DOWN];
    [[unroll]] for (uint i = 0; i < DOWN; i++)
        earlier[i] = load_references(i);
    find_scores();
    [[dont_flatten]] if (has(MASK) || block < seen_by_all.x || block + int(BLOCK_KEYS) > seen_by_all.y || has_absent_keys())
        add_biases(block);
    [[dont_flatten]] if (any_score_passes(earlier))
        raise_references();
    rescale(earlier);
    share_weights();
    add_values();
}

// ---- The workgroup ----

void finish_tile()
{
    hand_over_lines();
    [[unroll]] for (uint i = 0; i < DOWN; i++)
        coopMatStore(totals[i], staged, matrix_line(i), LINE_PITCH, BY_ROWS);
    hand_over_lines();
    if (has_row()) {
        const uint i = gl_SubgroupInvocationID;
        staged[own_line(i) + LINE_QUADS] = uvec4(floatBitsToUint(references[own_row(i)]), staged[own_line(i)].xxx);
    }
    [[dont_unroll]] for (uint first = 0; first < TILE_COLUMNS; first += 4 * LINE_QUADS) {
        hand_over_lines();
        [[unroll]] for (uint at = 0; at < DOWN * ACROSS; at++) {
            const uint column = at % ACROSS * MATRIX_COLUMNS - first;
            if (column < 4 * LINE_QUADS)
                coopMatStore(sums[at], staged, matrix_line(at / ACROSS) + column / 4, LINE_PITCH, BY_ROWS);
        }
        hand_over_lines();
        [[unroll]] for (uint turn = 0; turn < TURNS; turn++) {
            const uvec2 place = shared_place(turn);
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
    first_row = row_tile * TILE_ROWS;
    read_length();
    needed = keys_of_rows(first_row, first_row + TILE_ROWS - 1);
    const ivec2 seen_by_all = keys_of_rows(first_row + own_row(OWN_ROWS - 1), first_row + own_row(0));

    // Parts take blocks in turn, counted from key 0, so that a piece of a job gives the whole's bits.
    const uint skipped = divide(uint(needed.x) / BLOCK_KEYS + shape.parts - 1 - part, shape.by_parts);
    const int step = int(shape.parts * BLOCK_KEYS);
    int block = int(skipped) * step + int(part * BLOCK_KEYS);
    fetch_entries(KEYS, block);
    fetch_entries(VALUES, block);
    if (has_row())
        references[own_row(gl_SubgroupInvocationID)] = LOWEST;
    load_queries();
    [[unroll]] for (uint i = 0; i < DOWN; i++)
        totals[i] = Sums(0);
    [[unroll]] for (uint i = 0; i < DOWN * ACROSS; i++)
        sums[i] = Sums(0);
    [[dont_unroll]] for (; block < needed.y; block += step) {
        barrier();
        share_entries(KEYS);
        share_entries(VALUES);
        barrier();
        fetch_entries(KEYS, block + step);
        fetch_entries(VALUES, block + step);
        take_block(block, seen_by_all);
    }
    finish_tile();
}
