/* Seeded networks give their unbudgeted outputs under any budget from the least to the whole, and
 * take from the driver just what their plans say. DUNNAGE_TEST_BUDGETS sets how many there are. */
#include "graph/graph.h"
#include "layout/element.h"
#include "ops/compute.h"

#include "graph/meter.h"
#include "graph/random_network.h"
#include "support/check_move.h"
#include "support/profiles.h"

#include "base/hash.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { RUNS = 2, MOST_PORTS = 32, REWRITES = DUNNAGE_REWRITE_STATISTICS + 1 };

/* Each rewrite that a device is expected to use has a part in one of so many cases, or more. */
enum { RAREST = 30 };

#define BIT(rewrite) (1U << DUNNAGE_REWRITE_##rewrite)

typedef enum limit_kind { OF_GRAPH, OF_ARENA, OF_DEVICE } limit_kind;

typedef struct trial {
    const test_device *plain; /* Runs the network with no budget. */
    test_device metered;
    uint64_t seed, random;
    dunnage_graph_options options; /* With no budget. */
    limit_kind limit;
    uint64_t least, whole, budget;
    int counts[REWRITES]; /* The cases that each rewrite had a part in. */
    int enough;
} trial;

#define REQUIRE(t, net, condition, format, ...)                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            fail_msg("seed %" PRIu64 " (%s ), limit %d at %" PRIu64 " of %" PRIu64 " to %" PRIu64  \
                     ": " format,                                                                  \
                     (t)->seed, (net)->recipe, (int)(t)->limit, (t)->budget, (t)->least,           \
                     (t)->whole, __VA_ARGS__);                                                     \
    } while (0)

#define REQUIRE_OK(t, net, call)                                                                   \
    REQUIRE(t, net, (call) == DUNNAGE_OK, "%s", dunnage_error_message())

static uint64_t below(trial *t, uint64_t limit)
{
    return dn_random_next(&t->random) % limit;
}

/* ---- Running ---- */

typedef struct session {
    dunnage_program *program;
    tensor inputs[MOST_PORTS], outputs[MOST_PORTS], states[MOST_PORTS];
} session;

static tensor create_for(const test_device *on, const dunnage_port *port,
                         dunnage_memory_kind memory)
{
    const dunnage_tensor_options *options = DUNNAGE_OPTIONS(
        dunnage_tensor_options, .own_block = memory == DUNNAGE_MEMORY_DEVICE, .memory = memory);
    tensor x = NULL;
    assert_ok(dunnage_tensor_create(on->device, port->dtype, port->rank, port->shape, options, &x));
    return x;
}

static void find_tensors(const trial *t, const test_device *on, session *s)
{
    dunnage_port port = {.struct_size = sizeof port};
    for (size_t i = 0; !dunnage_program_describe_input(s->program, i, &port); i++)
        s->inputs[i] = t->options.bind_inputs
                           ? create_for(on, &port, dunnage_program_input_memory(s->program, i))
                           : dunnage_tensor_retain(dunnage_program_input(s->program, i));
    for (size_t i = 0; !dunnage_program_describe_output(s->program, i, &port); i++)
        s->outputs[i] = t->options.bind_outputs
                            ? create_for(on, &port, dunnage_program_output_memory(s->program, i))
                            : dunnage_tensor_retain(dunnage_program_output(s->program, i));
    for (size_t i = 0; !dunnage_program_describe_state(s->program, i, &port); i++)
        s->states[i] = create_for(on, &port, DUNNAGE_MEMORY_DEVICE);
}

static void write_all(const test_device *on, const tensor *tensors, const buffer_list *data)
{
    for (size_t i = 0; i < data->count; i++)
        assert_ok(
            dunnage_tensor_write(on->queue, tensors[i], data->items[i].bytes, data->items[i].size));
}

static void read_all(const test_device *on, const tensor *tensors, buffer_list *results)
{
    for (; *tensors; tensors++) {
        const size_t size = dunnage_tensor_byte_count(*tensors);
        const move_buffer buffer = {malloc(size), size};
        assert_ok(dunnage_tensor_read(on->queue, *tensors, buffer.bytes, size));
        assert_ok(DN_ARRAY_PUSH(results, buffer));
    }
}

/* Gives the outputs and states after each run. */
static buffer_list run(const trial *t, const test_device *on, const network *net, session *s)
{
    REQUIRE_OK(t, net, dunnage_graph_compile(net->s.graph, &s->program));
    find_tensors(t, on, s);
    const size_t outputs = dunnage_program_output_count(s->program);
    const dunnage_bindings *bindings = DUNNAGE_OPTIONS(
        dunnage_bindings, .state_count = net->states.count, .states = s->states,
        .input_count = t->options.bind_inputs ? net->inputs.count : 0, .inputs = s->inputs,
        .output_count = t->options.bind_outputs ? outputs : 0, .outputs = s->outputs);
    buffer_list results = {0};
    write_all(on, s->states, &net->states);
    for (int i = 0; i < RUNS; i++) {
        write_all(on, s->inputs, &net->inputs);
        REQUIRE_OK(t, net, dunnage_program_run_with(on->queue, s->program, bindings));
        read_all(on, s->outputs, &results);
        read_all(on, s->states, &results);
    }
    return results;
}

static void end_session(session *s)
{
    for (int i = 0; i < MOST_PORTS; i++) {
        dunnage_tensor_release(s->inputs[i]);
        dunnage_tensor_release(s->outputs[i]);
        dunnage_tensor_release(s->states[i]);
    }
    dunnage_program_release(s->program);
}

/* ---- Comparing ---- */

/* Each element has the expected bits, or is within `tolerance` of the largest. */
static void compare(const trial *t, const network *net, move_buffer actual, move_buffer expected,
                    double tolerance)
{
    const int64_t count = (int64_t)expected.size * 8 / dunnage_dtype_bits(net->dtype);
    double largest = 0;
    for (int64_t i = 0; i < count; i++)
        largest =
            fmax(largest,
                 fabs(dn_element_to_double(move_buffer_get(&expected, net->dtype, i), net->dtype)));
    for (int64_t i = 0; i < count; i++) {
        const uint64_t a = move_buffer_get(&actual, net->dtype, i);
        const uint64_t b = move_buffer_get(&expected, net->dtype, i);
        const double x = dn_element_to_double(a, net->dtype);
        const double y = dn_element_to_double(b, net->dtype);
        REQUIRE(t, net, isfinite(y) && (tolerance ? fabs(x - y) <= tolerance * largest : a == b),
                "element %" PRId64 " of %" PRId64
                " is %.9g; expected %.9g, where the largest is %g",
                i, count, x, y, largest);
    }
}

/* What a graph's jobs show of its rewrites. */
typedef struct signs {
    size_t jobs, pieces;                     /* Of those that compute. */
    uint64_t row_lengths[DN_JOB_KIND_COUNT]; /* A bit for the hash of each. */
} signs;

static signs find_signs(const dn_ir *ir)
{
    signs found = {0};
    for (size_t n = ir->load_count; n < ir->nodes.count; n++) {
        if (ir->nodes.items[n].kind != DN_NODE_COMPUTE)
            continue;
        dn_term term;
        dn_term_load(ir->nodes.items[n].terms, &term);
        const dn_job *job = &term.job;
        found.jobs++;
        found.pieces += job->whole.rows != 0;
        if (dn_job_kinds[job->kind].form == DN_FORM_ROWS) {
            const int64_t length = dn_row_length(&job->operands[DN_INPUT], job->reduce.axes);
            found.row_lengths[job->kind] |= (uint64_t)1 << dn_hash_mix((uint64_t)length) % 64;
        }
    }
    return found;
}

/* ---- Budgets ---- */

static test_device open_metered(const test_device *like, uint64_t budget)
{
    const test_device opened = reopen_test_device(
        like,
        (dunnage_device_options){
            .threads = 1, .memory_budget = budget, .strict_memory = true, .debug_memory = true});
    meter_attach(opened.device);
    return opened;
}

static void close_metered(test_device *metered)
{
    dunnage_memory_check check = {.struct_size = sizeof check};
    assert_ok(dunnage_device_check_memory(metered->device, &check));
    assert_int_not_equal(check.verdict, DUNNAGE_MEMORY_DAMAGED);
    close_test_device(metered);
}

static network create_under(trial *t, uint64_t budget)
{
    dunnage_graph_options options = t->options;
    options.memory_budget = t->limit == OF_GRAPH ? budget : 0;
    options.arena_budget = t->limit == OF_ARENA ? budget : 0;
    t->metered = open_metered(t->plain, t->limit == OF_DEVICE ? budget : 0);
    return network_create(&t->metered, t->seed, &options);
}

static void end_case(trial *t, network *net)
{
    network_free(net);
    close_metered(&t->metered);
}

static void draw_options(trial *t)
{
    t->options = (dunnage_graph_options){.struct_size = sizeof t->options};
    t->options.bind_inputs = below(t, 3) == 0;
    t->options.bind_outputs = below(t, 3) == 0;
    t->options.layout = below(t, 4) ? DUNNAGE_LAYOUT_NHWC : DUNNAGE_LAYOUT_NCHW;
    t->options.disabled_passes = below(t, 6) ? 0 : (uint32_t)below(t, 1 << DN_PASS_COUNT);
    t->options.disabled_rewrites = below(t, 3) ? 0 : 1U << below(t, REWRITES);
    t->options.disabled_rewrites |= below(t, 8) ? 0 : (uint32_t)below(t, 1 << REWRITES);
    t->options.pinned_limit = below(t, 3) ? 0 : 1 + below(t, 20000);
    t->limit = (limit_kind)below(t, 3);
}

static uint64_t state_bytes(const network *net)
{
    const dn_ir *ir = &net->s.graph->blueprint->whole.ir;
    return dn_ports_footprint(ir, &ir->states);
}

/* The range of budgets, with some rewrites off besides the trial's own. False, with a least that no
 * budget reaches, if a tensor stays above the largest block. */
static bool find_range(trial *t, uint32_t disabled, uint64_t *least, uint64_t *whole)
{
    const uint32_t own = t->options.disabled_rewrites;
    t->options.disabled_rewrites |= disabled;
    network net = create_under(t, 0);
    t->options.disabled_rewrites = own;
    const bool arena = t->limit == OF_ARENA;
    dunnage_graph_report report = {.struct_size = sizeof report};
    const bool planned = dunnage_graph_plan(net.s.graph, &report) == DUNNAGE_OK;
    *least = UINT64_MAX;
    if (planned) {
        *whole = arena ? report.arena_bytes : report.peak_bytes + state_bytes(&net);
        REQUIRE_OK(
            t, &net,
            dunnage_graph_find_least(net.s.graph, arena ? NULL : least, arena ? least : NULL));
        REQUIRE(t, &net, *least <= *whole, "the least, %" PRIu64 ", is above the whole", *least);
    } else {
        REQUIRE(t, &net,
                t->options.largest_block && strstr(dunnage_error_message(), "largest block"), "%s",
                dunnage_error_message());
    }
    end_case(t, &net);
    return planned;
}

static void check_refusal(trial *t)
{
    t->budget = t->least - 1;
    network net = create_under(t, t->budget);
    dunnage_program *program = NULL;
    const dunnage_status status = dunnage_graph_compile(net.s.graph, &program);
    char least[32];
    snprintf(least, sizeof least, "%" PRIu64, t->least);
    REQUIRE(t, &net, status == DUNNAGE_OUT_OF_MEMORY && strstr(dunnage_error_message(), least),
            "one byte below the least gave '%s'", status ? dunnage_error_message() : "a program");
    REQUIRE(t, &net, meter_take_peak() == 0, "%s", "memory was taken before the refusal");
    end_case(t, &net);
}

static void check_memory(const trial *t, const network *net, const dunnage_graph_report *report)
{
    const uint64_t peak = meter_take_peak();
    if (t->limit == OF_ARENA)
        REQUIRE(t, net, report->arena_bytes <= t->budget, "the arena has %" PRIu64 " bytes",
                report->arena_bytes);
    else
        REQUIRE(t, net, peak <= t->budget, "the driver gave %" PRIu64 " bytes", peak);

    /* A graph that has all the memory it wants takes its share of larger blocks. */
    dunnage_device_trim(t->metered.device);
    const uint64_t held = meter_held_bytes() - state_bytes(net);
    REQUIRE(t, net, held == report->peak_bytes || (t->limit == OF_ARENA && !report->fitted),
            "the program holds %" PRIu64 " bytes; its plan said %" PRIu64, held,
            report->peak_bytes);
    REQUIRE(t, net, report->fitted == (t->budget < t->whole) || t->options.largest_block,
            "it was%s rewritten", report->fitted ? "" : " not");
}

/* A bit for each rewrite that the plan shows. Stages sum rows of other lengths than the graph did.
 * Jobs that are recomputed may be pieces too, so with those it cannot tell whether there are tiles.
 */
static uint32_t find_rewrites(const trial *t, const network *net,
                              const dunnage_graph_report *report)
{
    const dn_blueprint *blueprint = net->s.graph->blueprint;
    const signs whole = find_signs(&blueprint->whole.ir),
                fitted = find_signs(&blueprint->layout->ir);
    const bool staged =
        memcmp(whole.row_lengths, fitted.row_lengths, sizeof whole.row_lengths) != 0;
    const uint32_t disabled = t->options.disabled_rewrites;
    const bool unclear = disabled & BIT(TILE) && !(disabled & BIT(RECOMPUTE));
    return (fitted.pieces && fitted.jobs > whole.jobs && !unclear ? BIT(TILE) : 0) |
           (report->streamed_bytes ? BIT(STREAM) : 0) | (report->parked_bytes ? BIT(PARK) : 0) |
           (staged ? BIT(STATISTICS) : 0);
}

static void check_budget(trial *t, const buffer_list *expected, bool recomputes)
{
    network net = create_under(t, t->budget);
    dunnage_graph_report report = {.struct_size = sizeof report};
    REQUIRE_OK(t, &net, dunnage_graph_plan(net.s.graph, &report));
    const uint32_t used = find_rewrites(t, &net, &report) | (recomputes ? BIT(RECOMPUTE) : 0);
    for (int i = 0; i < REWRITES; i++) {
        t->counts[i] += (int)(used >> i & 1);
        REQUIRE(t, &net, !((used & t->options.disabled_rewrites) >> i & 1), "'%s' was switched off",
                dunnage_rewrite_name((dunnage_rewrite)i));
    }

    session s = {0};
    buffer_list actual = run(t, &t->metered, &net, &s);
    check_memory(t, &net, &report);
    const double tolerance = net.dtype == DUNNAGE_FLOAT32 ? 1e-5 : 5e-3;
    for (size_t i = 0; i < expected->count; i++)
        compare(t, &net, actual.items[i], expected->items[i],
                used & BIT(STATISTICS) ? tolerance : 0);
    free_buffers(&actual);
    end_session(&s);
    end_case(t, &net);
}

/* Whether the budget would be refused without it. That takes a search, so it is asked only until
 * there are enough such cases. */
static bool needs_recomputing(trial *t)
{
    uint64_t least = 0, whole;
    if (t->counts[DUNNAGE_REWRITE_RECOMPUTE] < t->enough && is_cpu_device(t->plain))
        find_range(t, BIT(RECOMPUTE), &least, &whole);
    return t->budget < least;
}

static void check_seed(trial *t, uint64_t seed)
{
    t->seed = t->random = seed;
    t->budget = t->least = t->whole = 0;
    draw_options(t);
    network net = network_create(t->plain, seed, &t->options);
    session s = {0};
    buffer_list expected = run(t, t->plain, &net, &s);
    end_session(&s);
    if (below(t, 6) == 0)
        t->options.largest_block = dn_round_up(net.largest_given + below(t, 40000), 256);
    network_free(&net);

    if (!find_range(t, 0, &t->least, &t->whole)) {
        t->options.largest_block = 0;
        find_range(t, 0, &t->least, &t->whole);
    }
    if (t->least > 1)
        check_refusal(t);

    /* The ends, and between them more often the tight budgets, where most is rewritten. */
    const uint64_t kind = below(t, 8), range = t->whole - t->least;
    t->budget = t->least + (kind == 0 ? range : kind < 3 ? 0 : below(t, 1 + below(t, 1 + range)));
    t->budget = DN_MAX(t->budget, 1);
    check_budget(t, &expected, needs_recomputing(t));
    free_buffers(&expected);
}

static void check_seeds(const test_device *plain, uint64_t usual, uint32_t expected_rewrites)
{
    const uint64_t first = test_setting("DUNNAGE_TEST_SEED", 0);
    const uint64_t count = test_setting("DUNNAGE_TEST_BUDGETS", usual);
    trial t = {.plain = plain, .enough = (int)dn_divide_up((int64_t)count, RAREST)};
    for (uint64_t seed = first; seed < first + count; seed++)
        check_seed(&t, seed);
    for (int i = 0; i < REWRITES; i++) {
        print_message("%s: %d of %" PRIu64 "\n", dunnage_rewrite_name((dunnage_rewrite)i),
                      t.counts[i], count);
        if (expected_rewrites >> i & 1 && count >= usual)
            assert_true(t.counts[i] >= t.enough);
    }
}

/* A software Vulkan device takes seconds to compile a network's kernels. */
enum { CPU_SEEDS = 60, VULKAN_SEEDS = 3 };

static void any_budget_gives_the_same_outputs(void **state)
{
    if (is_cpu_device(*state))
        check_seeds(*state, CPU_SEEDS, BIT(TILE) | BIT(STREAM) | BIT(RECOMPUTE) | BIT(STATISTICS));
    else
        check_seeds(*state, VULKAN_SEEDS, BIT(TILE));
}

static void across_a_bus_too(void **state)
{
    const test_device *on = *state;
    if (is_cpu_device(on) || on->profile)
        skip();
    test_device card =
        reopen_test_device(on, (dunnage_device_options){.profile = test_profile("discrete")});
    check_seeds(&card, VULKAN_SEEDS, BIT(TILE) | BIT(STREAM) | BIT(PARK));
    close_test_device(&card);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_budget_gives_the_same_outputs),
        cmocka_unit_test(across_a_bus_too),
    };
    return RUN_ON_DEVICES(tests);
}
