/* Launches attention_few.comp, attention_many.comp, cooperative/attention_float16.comp and
 * attention_join.comp. */
#include "backend/vulkan/kernels/compute/compute.h"

#include "shaders.h"

#include <inttypes.h>

/* The operands' places in attention.glsl. Those before the table are the job's own. */
enum { TABLE = DN_VALUES + 1, MASK, KEY_SCALES, VALUE_SCALES, OPERANDS };

/* Further than any key is from any query. */
enum { FAR = 1 << 30 };

/* See attention.glsl. */
typedef struct attention_parameters {
    dn_vk_divisor by_row_tiles, by_column_tiles, by_heads, by_parts, by_members;
    uint32_t row_tiles, column_tiles, heads, parts, members, sequences;
    uint32_t rows, key_size, value_size, pages, page_shift, joined_parts;
    int32_t capacity, anchor, tail, behind, ahead, queries, first_query;
    float scale, softcap;
    struct attention_operand {
        _Alignas(8) uint64_t address;
        uint32_t origin, strides[DN_ATTENTION_RANK];
    } operands[OPERANDS];
} attention_parameters;

/* How a launch divides its work. */
typedef struct attention_plan {
    const dn_vk_shader *shader;
    uint32_t threads, tile_rows, tile_columns;
    uint32_t most_run;               /* Of the keys and the values. */
    uint32_t constants[7];           /* The shader's own. */
    int64_t block_keys, block_turns; /* The turns of lavapipe's loops for each block of keys. */
} attention_plan;

/* ---- Plans. They fix the order of summation, so they are made for the whole job. ---- */

static int64_t count_groups(const dn_job *job, const dn_problem *problem, int64_t tile_rows)
{
    return problem->whole.batches * job->attention.parts *
           dn_divide_up(problem->whole.rows, tile_rows);
}

static uint32_t few_shared_bytes(uint32_t lanes, uint32_t slots, uint32_t rows)
{
    return 16 * rows * (2 * lanes * (slots + 1) + slots + 1);
}

/* Rows that share a workgroup share each read of a key. But while some compute unit would be idle,
 * they are done sooner apart, and by more threads. */
static attention_plan plan_few(const dn_vk_limits *limits, const dn_job *job,
                               const dn_problem *problem)
{
    enum { MOST_SLOTS = 32, LANE_COLUMNS = 8 };
    uint32_t lanes = 8;
    while (lanes * LANE_COLUMNS < DN_MAX(problem->depth, problem->columns))
        lanes *= 2;
    uint32_t rows = 1;
    while (rows < dn_attention_rows_together(problem->whole.rows) &&
           count_groups(job, problem, rows) > limits->compute_units)
        rows *= 2;
    rows = (uint32_t)dn_divide_up(problem->whole.rows, dn_divide_up(problem->whole.rows, rows));
    rows = limits->software ? 1 : rows;

    uint32_t slots = limits->software ? 4 : MOST_SLOTS;
    const bool crowded = count_groups(job, problem, rows) > limits->compute_units;
    const uint32_t most_threads = DN_MIN(limits->group_threads, rows > 1 || crowded ? 256 : 512);
    while (slots * lanes > most_threads ||
           few_shared_bytes(lanes, slots, DN_MIN(rows, slots / 2)) > limits->shared_bytes)
        slots /= 2;
    rows = DN_MIN(rows, slots / 2);

    const bool small_pages =
        job->attention.paged && job->operands[DN_KEYS].shape[DN_TOKEN_AXIS] < 4;
    return (attention_plan){
        &dn_shader_attention_few,
        .threads = slots * lanes,
        .tile_rows = rows,
        .tile_columns = lanes * LANE_COLUMNS,
        .most_run = LANE_COLUMNS,
        .constants = {lanes, slots, rows, job->attention.window > 0, small_pages},
        .block_keys = 4 * slots,
        .block_turns = 1};
}

enum { TILE_THREADS = 128, TILE_KEYS = 64 };

static attention_plan tile_of(const dn_vk_limits *limits, const dn_problem *problem, uint32_t rows,
                              uint32_t *shared_bytes)
{
    enum { MOST_THREAD_QUADS = 4, VALUE_QUADS = 512, PITCH = 9, STAGE_DEPTH = 32 };
    enum { QUAD_REGISTERS = 16, KEY_REGISTERS = 4, OTHER_REGISTERS = 64 };
    const uint32_t across = rows / 4, down = TILE_THREADS / across;
    const uint32_t for_sums = dn_vk_units[limits->architecture].thread_registers - OTHER_REGISTERS -
                              TILE_KEYS / down * KEY_REGISTERS;
    const int64_t most_quads = DN_MIN(for_sums / QUAD_REGISTERS, MOST_THREAD_QUADS);
    const int64_t all_quads = dn_divide_up(problem->columns, 4 * down);
    const uint32_t quads = (uint32_t)dn_divide_up(all_quads, dn_divide_up(all_quads, most_quads));
    uint32_t stage_keys = TILE_KEYS;
    while (stage_keys * quads * down > VALUE_QUADS)
        stage_keys /= 2;
    const uint32_t shared_quads =
        DN_MAX((rows + TILE_KEYS) * PITCH, TILE_KEYS * across + stage_keys * quads * down);
    *shared_bytes = 16 * (shared_quads + TILE_THREADS);
    return (attention_plan){
        &dn_shader_attention_many,
        .threads = TILE_THREADS,
        .tile_rows = rows,
        .tile_columns = 4 * quads * down,
        .most_run = 4,
        .constants = {across, down, quads, stage_keys, shared_quads, limits->software},
        .block_keys = TILE_KEYS,
        .block_turns = 2 * (TILE_KEYS + dn_divide_up(problem->depth, STAGE_DEPTH) * PITCH)};
}

/* The tile that leaves the busiest compute unit least to do. A smaller one reads shared memory more
 * often for each product, which costs about as much as EXTRA_ROWS more rows would. */
static attention_plan plan_many(const dn_vk_limits *limits, const dn_job *job,
                                const dn_problem *problem)
{
    enum { EXTRA_ROWS = 24 };
    attention_plan best = {0};
    int64_t least = INT64_MAX;
    for (uint32_t rows = 64; rows >= 16; rows /= 2) {
        uint32_t shared_bytes;
        const attention_plan plan = tile_of(limits, problem, rows, &shared_bytes);
        const int64_t groups =
            count_groups(job, problem, rows) * dn_divide_up(problem->columns, plan.tile_columns);
        const int64_t time = dn_divide_up(groups, limits->compute_units) * (rows + EXTRA_ROWS) *
                             (problem->depth + plan.tile_columns);
        if (shared_bytes <= limits->shared_bytes && time < least) {
            best = plan;
            least = time;
        }
    }
    assert(best.shader); /* The last fits the 16 KiB that every device has. */
    return best;
}

/* A subgroup keeps its rows' queries and sums, which takes many registers. */
bool dn_vk_attention_cooperates(const dn_vk_limits *limits, const dn_job *job,
                                const dn_problem *problem)
{
    enum { LEAST_SIZE = 16, MOST_KEY_SIZE = 256, REGISTERS = 256, SHARED_BYTES = 32 << 10 };
    const dn_vk_cooperation *has = &limits->cooperation;
    bool suits = has->float16.rows && has->votes && has->half_sums &&
                 has->subgroup_size >= has->float16.rows && has->subgroup_size <= 32 &&
                 has->registers >= REGISTERS && limits->shared_bytes >= SHARED_BYTES;
    for (int i = DN_QUERIES; i <= DN_VALUES; i++)
        suits &= job->operands[i].dtype == DUNNAGE_FLOAT16;
    return suits && problem->depth >= LEAST_SIZE && problem->depth <= MOST_KEY_SIZE;
}

/* Wide values are shared out among workgroups, each of which finds the scores for itself. With
 * small heads a subgroup has the registers for two rows of matrices, which share each read of a
 * key. */
static attention_plan plan_cooperative(const dn_vk_limits *limits, const dn_job *job,
                                       const dn_problem *problem)
{
    enum { SUBGROUPS = 4, BLOCK_KEYS = 32, COLUMN_GRAIN = 32, SMALL_HEAD = 64, LARGE_HEAD = 128 };
    const dn_vk_matrix_shape *matrix = &limits->cooperation.float16;
    const uint32_t subgroup = limits->cooperation.subgroup_size;
    const uint32_t key_size = (uint32_t)dn_round_up((uint64_t)problem->depth, 16);
    const int64_t most = limits->software         ? COLUMN_GRAIN
                         : key_size <= LARGE_HEAD ? LARGE_HEAD
                                                  : SMALL_HEAD;
    const int64_t share = dn_divide_up(problem->columns, dn_divide_up(problem->columns, most));
    const uint32_t columns = (uint32_t)dn_round_up((uint64_t)share, COLUMN_GRAIN);
    const bool doubles =
        DN_MAX(key_size, columns) <= SMALL_HEAD && 2 * matrix->rows <= subgroup &&
        count_groups(job, problem, 2 * SUBGROUPS * matrix->rows) > limits->compute_units;
    const uint32_t down = doubles ? 2 : 1;
    return (attention_plan){&dn_shader_attention_float16,
                            .threads = SUBGROUPS * subgroup,
                            .tile_rows = SUBGROUPS * down * matrix->rows,
                            .tile_columns = columns,
                            .most_run = 8,
                            .constants = {matrix->rows, matrix->columns, matrix->depth, subgroup,
                                          key_size, columns, down},
                            .block_keys = BLOCK_KEYS,
                            .block_turns = 2 * BLOCK_KEYS};
}

static attention_plan plan_attention(const dn_vk_limits *limits, const dn_job *job,
                                     const dn_problem *problem)
{
    if (problem->whole.rows <= DN_FEW_ROWS)
        return plan_few(limits, job, problem);
    return dn_vk_attention_cooperates(limits, job, problem) ? plan_cooperative(limits, job, problem)
                                                            : plan_many(limits, job, problem);
}

static attention_plan plan_join(const dn_job *job)
{
    enum { THREAD_PARTS = 4 };
    uint32_t slices = 1;
    while (slices * THREAD_PARTS < (uint32_t)job->attention.parts)
        slices *= 4;
    const uint32_t quads = slices == 1 ? 32 : 8;
    return (attention_plan){&dn_shader_attention_join, .threads = quads * slices, .tile_rows = 1,
                            .tile_columns = 4 * quads, .constants = {quads, slices}};
}

/* ---- Parameters ---- */

/* How many of a head's `size` elements can be accessed at once: 1, or a power of two from 4 to
 * `most`. */
static uint32_t run_of(const dn_job *job, int operand, int64_t size, uint32_t most)
{
    const dn_view *view = &job->operands[operand];
    const uint32_t element = (uint32_t)dunnage_dtype_bits(view->dtype) / 8;
    uint32_t run = DN_MIN(dn_vk_run_alignment(job, operand, DN_ELEMENT_AXIS) / element, most);
    while (run > 1 && size % run)
        run /= 2;
    return run >= 4 && view->strides[DN_ELEMENT_AXIS] == 1 ? run : 1;
}

/* Returns its format. */
static uint32_t bind_operand(const dn_work *work, int operand, uint32_t run,
                             struct attention_operand *bound)
{
    const dn_view *view = &work->job->operands[operand];
    /* Shaders read an operand's first element in place of those that they do not want. */
    if (dn_view_count(view) == 0) {
        bound->address = work->addresses[DN_QUERIES];
        return view->dtype | 1U << 8;
    }
    const int64_t bytes = dunnage_dtype_bits(view->dtype) / 8;
    const int64_t base = dn_view_span(view).first & -(16 / bytes);
    bound->address = work->addresses[operand] + (uint64_t)(base * bytes);
    bound->origin = (uint32_t)(view->offset - base);
    /* The table has only the first axis and the last. */
    for (int axis = 0; axis < view->rank; axis++)
        bound->strides[axis == view->rank - 1 ? DN_ELEMENT_AXIS : axis] =
            (uint32_t)view->strides[axis];
    return view->dtype | run << 8;
}

static void bind_keys(const dn_work *work, const attention_plan *plan, attention_parameters *p,
                      uint32_t *formats)
{
    const dn_job *job = work->job;
    const dn_attention *a = &job->attention;
    for (int i = DN_KEYS; i <= DN_VALUES; i++) {
        const uint32_t run =
            run_of(job, i, job->operands[i].shape[DN_ELEMENT_AXIS], plan->most_run);
        formats[i] = bind_operand(work, i, run, &p->operands[i]);
    }
    const int optional[] = {a->table, a->mask, a->key_scales, a->value_scales};
    for (int i = TABLE; i < OPERANDS; i++) {
        if (optional[i - TABLE] != DN_NO_OPERAND)
            formats[i] = bind_operand(work, optional[i - TABLE], 1, &p->operands[i]);
    }

    const int64_t *pool = job->operands[DN_KEYS].shape;
    p->pages = (uint32_t)pool[DN_SEQUENCE_AXIS];
    p->page_shift = a->paged ? (uint32_t)__builtin_ctzll((uint64_t)pool[DN_TOKEN_AXIS]) : 0;
    p->capacity = (int32_t)dn_attention_capacity(job);
    p->anchor = a->anchored ? (int32_t)a->anchor : 0;
    p->tail = a->anchored ? FAR : (int32_t)a->queries;
    p->behind = a->window ? (int32_t)a->window - 1 : FAR;
    p->ahead = a->causal ? 1 : FAR;
    p->queries = (int32_t)a->queries;
    p->first_query = (int32_t)a->first_query;
    p->scale = a->scale;
    p->softcap = a->softcap;
}

static dunnage_status launch_plan(dn_vk_encoder *encoder, const dn_work *work,
                                  const dn_problem *problem, const attention_plan *plan)
{
    const dn_job *job = work->job;
    const bool joins = job->kind == DN_JOB_JOIN;
    const int64_t *shape = job->operands[DN_INPUT].shape;
    attention_parameters p = {.sequences = (uint32_t)shape[DN_SEQUENCE_AXIS],
                              .heads = (uint32_t)shape[DN_KEY_HEAD_AXIS],
                              .members = (uint32_t)shape[DN_GROUP_AXIS],
                              .rows = (uint32_t)(shape[DN_GROUP_AXIS] * shape[DN_TOKEN_AXIS]),
                              .key_size = (uint32_t)problem->depth,
                              .value_size = (uint32_t)problem->columns,
                              .parts = joins ? 1 : (uint32_t)job->attention.parts,
                              .joined_parts = (uint32_t)job->attention.parts};
    p.row_tiles = (uint32_t)dn_divide_up(p.rows, plan->tile_rows);
    p.column_tiles = (uint32_t)dn_divide_up(p.value_size, plan->tile_columns);
    p.by_row_tiles = dn_vk_divisor_of(p.row_tiles);
    p.by_column_tiles = dn_vk_divisor_of(p.column_tiles);
    p.by_heads = dn_vk_divisor_of(p.heads);
    p.by_parts = dn_vk_divisor_of(p.parts);
    p.by_members = dn_vk_divisor_of(p.members);

    uint32_t formats[OPERANDS] = {0};
    for (int i = DN_DESTINATION; i <= DN_INPUT; i++) {
        const int64_t size = i == DN_INPUT && !joins ? p.key_size : p.value_size;
        formats[i] = bind_operand(work, i, run_of(job, i, size, 4), &p.operands[i]);
    }
    if (!joins)
        bind_keys(work, plan, &p, formats);

    dn_vk_launch launch = {.shader = plan->shader,
                           .parameters = &p,
                           .parameter_size = sizeof p,
                           .groups =
                               p.sequences * p.parts * p.heads * p.column_tiles * p.row_tiles};
    const uint32_t shared[] = {job->attention.paged, job->attention.softcap != 0, plan->threads};
    dn_vk_add_constants(&launch, OPERANDS, formats);
    dn_vk_add_constants(&launch, DN_COUNT_OF(shared), shared);
    dn_vk_add_constants(&launch, DN_COUNT_OF(plan->constants), plan->constants);
    return encoder->launch(encoder, &launch);
}

dunnage_status dn_vk_encode_attention(dn_vk_encoder *encoder, const dn_work *work,
                                      const dn_problem *problem)
{
    const dn_vk_limits *limits = encoder->limits;
    const dn_job *job = work->job;
    const attention_plan plan = plan_attention(limits, job, problem);
    const int64_t most =
        DN_VK_MAX_TURNS / plan.block_turns * plan.block_keys * job->attention.parts;
    if (limits->software && dn_attention_reach(job) > most)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "the queries may see %" PRId64 " keys; the limit on this device is %" PRId64,
                       dn_attention_reach(job), most);
    return launch_plan(encoder, work, problem, &plan);
}

dunnage_status dn_vk_encode_join(dn_vk_encoder *encoder, const dn_work *work,
                                 const dn_problem *problem)
{
    const attention_plan plan = plan_join(work->job);
    return launch_plan(encoder, work, problem, &plan);
}
