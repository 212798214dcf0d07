// Brings a stage of each operand of gemm.glsl into shared memory, as lines of octets: eight 16-bit
// elements. Both operands are indexed by the depth and by a side, which is the input's row or the
// weights' column. A line runs along the depth, or else across it, whichever allows wide loads.

// How each operand is read: see dn_vk_loading.
layout(constant_id = 32) const uint INPUT_ORDER = 0;
layout(constant_id = 33) const uint INPUT_WIDTH = 8;
layout(constant_id = 34) const uint INPUT_PITCH = 5;
layout(constant_id = 35) const uint WEIGHT_ORDER = 0;
layout(constant_id = 36) const uint WEIGHT_WIDTH = 8;
layout(constant_id = 37) const uint WEIGHT_PITCH = 5;
layout(constant_id = 38) const bool INPUT_REGULAR = false;
layout(constant_id = 39) const bool WEIGHTS_REGULAR = false;

const uint ORDER_ALONG = 0, ORDER_ALONG_BY_LINES = 1, ORDER_ACROSS = 2;

// A thread fetches a line in units of one octet, or of a run of 16 packed weights.
const bool IN_PACKED_RUNS = WEIGHT_WIDTH == 16;
const uint INPUT_UNITS = TILE_ROWS * STAGE / 8, WEIGHT_UNITS = TILE_COLUMNS * STAGE / (IN_PACKED_RUNS ? 16 : 8);
const uint INPUT_LOADS = (INPUT_UNITS + THREADS - 1) / THREADS, WEIGHT_LOADS = (WEIGHT_UNITS + THREADS - 1) / THREADS;

// Of each of a thread's loads, the input's first. These too need every index to be a constant.
uint line_starts[INPUT_LOADS + WEIGHT_LOADS];
uvec4 fetched[INPUT_LOADS + WEIGHT_LOADS];
uvec3 corners[INPUT_LOADS];
Run runs[WEIGHT_LOADS];

// ---- Lines ----

uint order_of(uint m) { return m == INPUT ? INPUT_ORDER : WEIGHT_ORDER; }
uint width_of(uint m) { return m == INPUT ? INPUT_WIDTH : WEIGHT_WIDTH; }
uint pitch_of(uint m) { return m == INPUT ? INPUT_PITCH : WEIGHT_PITCH; }
bool is_regular(uint m) { return m == INPUT ? INPUT_REGULAR : WEIGHTS_REGULAR; }
uint loads_of(uint m) { return m == INPUT ? INPUT_LOADS : WEIGHT_LOADS; }
uint first_load(uint m) { return m == INPUT ? 0 : INPUT_LOADS; }
uint tile_side(uint m) { return m == INPUT ? TILE_ROWS : TILE_COLUMNS; }
bool lies_across(uint m) { return order_of(m) == ORDER_ACROSS; }
uint line_count(uint m) { return lies_across(m) ? STAGE : tile_side(m); }
uint line_length(uint m) { return lies_across(m) ? tile_side(m) : STAGE; }
uint unit_length(uint m) { return max(width_of(m), 8); }

// How many lines one load of all threads covers.
uint line_step(uint m) { return line_count(m) / loads_of(m); }

// The buffers lie side by side in each line, and so share its padding.
uint buffer_start(uint m, uint buffer_index)
{
    return (m == INPUT ? 0 : line_count(INPUT) * INPUT_PITCH) + buffer_index * (line_length(m) / 8);
}

uint staged_offset(uint m, uint side, uint k)
{
    return lies_across(m) ? k * pitch_of(m) + side / 8 : side * pitch_of(m) + k / 8;
}

uvec2 place_of(uint index, uint lines, uint units, bool by_lines)
{
    return by_lines ? uvec2(index % lines, index / lines) : uvec2(index / units, index % units);
}

// The first line that this thread loads, and the element at which its unit starts in every line.
uvec2 own_place(uint m)
{
    const bool by_lines = order_of(m) == ORDER_ALONG_BY_LINES;
    const uvec2 place = place_of(gl_LocalInvocationID.x, line_step(m), line_length(m) / unit_length(m), by_lines);
    // A line of four octets fills half of the banks, and the fourth line from it fills the others.
    const uint paired = place.x / 8 * 8 + place.x % 2 * 4 + place.x / 2 % 4;
    return uvec2(line_length(m) == 32 && !by_lines ? paired : place.x, place.y * unit_length(m));
}

bool takes_part(uint m)
{
    const uint units = m == INPUT ? INPUT_UNITS : WEIGHT_UNITS;
    return units >= THREADS ? true : gl_LocalInvocationID.x < units;
}

// The row or the column at a place in the tile. Those past the last repeat it, and are never stored.
uint side_at(uint m, uint place)
{
    const uint last = (m == INPUT ? shape.rows : shape.columns) - 1;
    return min((m == INPUT ? first_row : first_column) + place, lies_across(m) ? last & ~(width_of(m) - 1) : last);
}

uint side_offset(uint m, uint side)
{
    return m == INPUT ? row_offset(INPUT, batch * shape.batch_rows + side) : column_offset(WEIGHTS, side);
}

uint depth_offset(uint m, uint k)
{
    return m == INPUT ? column_offset(INPUT, batch * shape.batch_depth + k) : row_offset(WEIGHTS, batch * shape.depth + k);
}

uint side_of_load(uint m, uint load) { return side_at(m, own_place(m).x + load * line_step(m)); }

// Of a load's octet in a regular operand, from the start of any stage.
uint offset_in_stage(uint m, uint load)
{
    const uvec2 place = own_place(m) + uvec2(load * line_step(m), 0);
    const uvec2 side_and_k = lies_across(m) ? place.yx : place;
    return side_offset(m, side_at(m, side_and_k.x)) + depth_offset(m, side_and_k.y) - depth_offset(m, 0);
}

// Notes what stays the same from stage to stage.
void find_lines(uint m)
{
    [[unroll]] for (uint load = 0; load < loads_of(m); load++) {
        line_starts[first_load(m) + load] = is_regular(m) ? offset_in_stage(m, load) : side_offset(m, side_of_load(m, load));
        if (m == INPUT)
            corners[load] = corner_of(shape.sliding, side_of_load(m, load));
    }
}

// ---- Plain operands ----

// Loads width_of(m) elements to position i of an octet, where it has zeros.
void load_into(inout uvec4 octet, uint m, uint i, uint offset)
{
    const uvec2 address = matrices[m].address;
    if (width_of(m) == 8) {
        octet = Quads(address).at[offset / 8];
    } else if (width_of(m) == 4) {
        const uvec2 pair = Pairs(address).at[offset / 4];
        octet = i == 0 ? uvec4(pair, octet.zw) : uvec4(octet.xy, pair);
    } else if (width_of(m) == 2) {
        octet[i / 2] = Words(address).at[offset / 2];
    } else {
        octet[i / 2] |= uint(Halves(address).at[offset]) << i % 2 * 16;
    }
}

// All that changes between stages is the same in every thread. One past the depth repeats the last.
void fetch_regular(uint m, uint first)
{
    const uint k = min(first, shape.depth - STAGE), offset = depth_offset(m, k);
    const uvec3 reach = reach_of(shape.sliding, divide(k, shape.by_channels));
    [[unroll]] for (uint load = 0; load < loads_of(m); load++) {
        uvec4 octet = uvec4(0);
        if (m == INPUT ? is_within(corners[load] + reach, shape.sliding.extent) : true)
            load_into(octet, m, 0, line_starts[first_load(m) + load] + offset);
        fetched[first_load(m) + load] = octet;
    }
}

void fetch_along(uint m, uint first)
{
    [[unroll]] for (uint load = 0; load < loads_of(m); load++)
        fetched[first_load(m) + load] = uvec4(0);
    [[unroll]] for (uint i = 0; i < 8; i += width_of(m)) {
        const uint k = first + own_place(m).y + i, offset = depth_offset(m, k);
        const uvec3 reach = reach_of(shape.sliding, divide(k, shape.by_channels));
        [[unroll]] for (uint load = 0; load < loads_of(m); load++) {
            const bool inside = m == INPUT ? is_within(corners[load] + reach, shape.sliding.extent) : true;
            if (all(bvec2(k < shape.depth, inside)))
                load_into(fetched[first_load(m) + load], m, i, line_starts[first_load(m) + load] + offset);
        }
    }
}

// Not for an input with padding.
void fetch_across(uint m, uint first)
{
    [[unroll]] for (uint load = 0; load < loads_of(m); load++) {
        const uint k = first + own_place(m).x + load * line_step(m);
        uvec4 octet = uvec4(0);
        [[unroll]] for (uint i = 0; i < 8; i += width_of(m)) {
            const uint offset = depth_offset(m, k) + side_offset(m, side_at(m, own_place(m).y + i));
            if (k < shape.depth)
                load_into(octet, m, i, offset);
        }
        fetched[first_load(m) + load] = octet;
    }
}

// ---- Packed weights, which are rounded to float16 ----

uvec2 to_halves(vec4 x)
{
    return PACKS_TO_NEAREST ? uvec2(packHalf2x16(x.xy), packHalf2x16(x.zw)) : encode_pairs(FLOAT16, x);
}

// Those that lie in any way are decoded at once.
void fetch_decoded(uint first)
{
    const uvec2 place = own_place(WEIGHTS);
    [[unroll]] for (uint load = 0; load < WEIGHT_LOADS; load++) {
        uvec2 halves[2];
        [[unroll]] for (uint i = 0; i < 2; i++) {
            if (lies_across(WEIGHTS)) {
                const uint k = first + place.x + load * line_step(WEIGHTS), column = first_column + place.y + 4 * i;
                halves[i] = to_halves(load_weights_across(batch, k, column, k < shape.depth ? int(shape.columns - column) : 0));
            } else {
                halves[i] = to_halves(load_weights_down(batch, first + place.y + 4 * i, side_of_load(WEIGHTS, load), shape.depth));
            }
        }
        fetched[INPUT_LOADS + load] = uvec4(halves[0], halves[1]);
    }
}

// Runs wait as levels: a block's a byte each, and others as they are stored. One past the depth
// repeats the last, with a scale of 0.
void fetch_runs(uint first)
{
    const uint wanted = first + own_place(WEIGHTS).y, k = min(wanted, shape.depth - 16);
    [[unroll]] for (uint load = 0; load < WEIGHT_LOADS; load++) {
        const uint start = line_starts[INPUT_LOADS + load];
        uvec4 levels;
        Run run;
        if (FORMAT != 0) {
            const uint block = row_offset(WEIGHTS, batch * packing.weight_rows) + start + k / BLOCK_ELEMENTS * BLOCK_BYTES;
            const uint i = k % BLOCK_ELEMENTS;
            levels = load_sixteen_items(WEIGHTS, block, LOW, i) | load_sixteen_items(WEIGHTS, block, HIGH, i) << field_bits(LOW);
            run = load_run(WEIGHTS, block, i);
        } else {
            const uint at = (start + depth_offset(WEIGHTS, k)) / 16;
            const uvec2 address = matrices[WEIGHTS].address;
            levels = bytes_of(WEIGHTS) == 0 ? Pairs(address).at[at].xxyy : Quads(address).at[at];
            run = load_parameters(batch, k, side_of_load(WEIGHTS, load));
        }
        const vec2 factors = mix(vec2(0), vec2(run.scale, run.offset), bvec2(wanted == k));
        fetched[INPUT_LOADS + load] = levels;
        runs[load] = Run(factors.x, run.zero, factors.y);
    }
}

// Quad q of a run, from the word of levels that holds it.
uvec2 decode_levels(uint levels, uint q, Run run)
{
    if (FORMAT != 0)
        return to_halves(scale_numbers(numbers_of(levels, run), run));
    const uint bits = bits_of(dtype_of(WEIGHTS));
    const uint bias = is_signed_integer(dtype_of(WEIGHTS)) ? 1u << bits - 1 : 0;
    if (bits == 8)
        return to_halves(bytes_less_zero(levels ^ bias * 0x01010101u, run.zero + bias) * run.scale);
    const uvec4 placed = (levels ^ bias * 0x11111111u) >> q % 2 * 16 & uvec4(0xf, 0xf0, 0xf00, 0xf000);
    return to_halves(less_zero(placed, vec4(1 << 23, 1 << 19, 1 << 15, 1 << 11), run.zero + bias) * run.scale);
}

// ---- Stages ----

void fetch_operand(uint m, uint first)
{
    if (!takes_part(m))
        return;
    if (m == WEIGHTS && IN_PACKED_RUNS)
        fetch_runs(first);
    else if (m == WEIGHTS && PACKED)
        fetch_decoded(first);
    else if (is_regular(m))
        fetch_regular(m, first);
    else if (lies_across(m))
        fetch_across(m, first);
    else
        fetch_along(m, first);
}

void share_operand(uint m, uint buffer_index)
{
    if (!takes_part(m))
        return;
    const uint first = buffer_start(m, buffer_index) + own_place(m).x * pitch_of(m) + own_place(m).y / 8;
    [[unroll]] for (uint load = 0; load < loads_of(m); load++) {
        const uint at = first + load * line_step(m) * pitch_of(m);
        const uvec4 unit = fetched[first_load(m) + load];
        if (m == WEIGHTS && IN_PACKED_RUNS) {
            staged[at] = uvec4(decode_levels(unit.x, 0, runs[load]), decode_levels(unit.y, 1, runs[load]));
            staged[at + 1] = uvec4(decode_levels(unit.z, 2, runs[load]), decode_levels(unit.w, 3, runs[load]));
        } else {
            staged[at] = unit;
        }
    }
}

void fetch_stage(uint first)
{
    fetch_operand(INPUT, first);
    fetch_operand(WEIGHTS, first);
}

void share_stage(uint buffer_index)
{
    share_operand(INPUT, buffer_index);
    share_operand(WEIGHTS, buffer_index);
}
