/* The validator passes a sound graph, and names each fault that is planted in it. */
#include "graph/graph.h"
#include "graph/passes/passes.h"
#include "graph/validate.h"
#include "support/sketch.h"

#include <stdlib.h>

#define F32 DUNNAGE_FLOAT32

/* The nodes, once the constants are found. The first two run at load. */
enum { NEGATE, RELU, PRODUCT, CONCAT, OUTPUT, NODE_COUNT };

static dn_ir *trace(sketch *s)
{
    tensor x = sketch_input(s, F32, DUNNAGE_LIST(4, 4));
    tensor weights = sketch_unary(s, DUNNAGE_NEGATE, sketch_constant(s, F32, DUNNAGE_LIST(4, 4)));
    weights = sketch_unary(s, DUNNAGE_RELU, weights);
    tensor parts[] = {SKETCH(s, dunnage_op_matmul, s->queue, x, weights), x};
    sketch_output(s, SKETCH(s, dunnage_op_concat, s->queue, 2, parts, 0, NULL));

    dn_ir *ir = &s->graph->tracer.ir;
    assert_ok(dn_pass_constants(ir));
    assert_int_equal(ir->nodes.count, NODE_COUNT);
    assert_int_equal(ir->load_count, PRODUCT);
    return ir;
}

static dn_stored_term *term_of(dn_ir *ir, int node)
{
    return ir->nodes.items[node].terms;
}

static dn_value *result_of(dn_ir *ir, int node)
{
    return &ir->values.items[dn_node_result(&ir->nodes.items[node])];
}

static void shift_operand(dn_ir *ir, int node, int operand, int64_t by)
{
    dn_term term;
    dn_term_load(term_of(ir, node), &term);
    term.job.operands[operand].offset += by;
    assert_ok(dn_term_store(&term, term_of(ir, node)));
}

static void read_past_the_end(dn_ir *ir)
{
    shift_operand(ir, PRODUCT, DN_WEIGHTS, 1);
}

static void write_before_the_start(dn_ir *ir)
{
    shift_operand(ir, CONCAT, DN_DESTINATION, -1);
}

static void mismatch_shapes(dn_ir *ir)
{
    dn_term term;
    dn_term_load(term_of(ir, RELU), &term);
    term.job.operands[term.job.move.source].shape[0]--;
    assert_ok(dn_term_store(&term, term_of(ir, RELU)));
}

static void leave_a_gap(dn_ir *ir)
{
    dn_node_remove(&ir->nodes.items[PRODUCT]);
}

static void name_no_value(dn_ir *ir)
{
    term_of(ir, PRODUCT)->values[DN_INPUT] = (uint32_t)ir->values.count;
}

static void mistake_the_kind(dn_ir *ir)
{
    ir->nodes.items[PRODUCT].kind = DN_NODE_MOVE;
}

static void write_two_values(dn_ir *ir)
{
    term_of(ir, CONCAT)[1].values[DN_DESTINATION] = ir->outputs.items[0].value;
}

static void call_arithmetic_a_copy(dn_ir *ir)
{
    term_of(ir, RELU)->copy = true;
}

static void write_what_was_given(dn_ir *ir)
{
    term_of(ir, NEGATE)->values[DN_DESTINATION] = term_of(ir, NEGATE)->values[1];
}

static void swap_the_load(dn_ir *ir)
{
    const dn_node first = ir->nodes.items[NEGATE];
    ir->nodes.items[NEGATE] = ir->nodes.items[RELU];
    ir->nodes.items[RELU] = first;
}

static void load_too_much(dn_ir *ir)
{
    ir->load_count++;
}

static void load_too_little(dn_ir *ir)
{
    ir->load_count--;
}

static void fold_the_output(dn_ir *ir)
{
    result_of(ir, OUTPUT)->constant = true;
}

static void lose_the_output(dn_ir *ir)
{
    result_of(ir, OUTPUT)->kind = DN_VALUE_RESULT;
}

static const struct {
    void (*plant)(dn_ir *ir);
    const char *words;
} faults[] = {
    {read_past_the_end, "node 2: operand 2 reaches outside"},
    {write_before_the_start, "node 3: "},
    {mismatch_shapes, "node 1: a job breaks the rule"},
    {leave_a_gap, "node 2: it was removed"},
    {name_no_value, "does not exist"},
    {mistake_the_kind, "node 2: a job is not of the node's kind"},
    {write_two_values, "node 3: its terms write different values"},
    {call_arithmetic_a_copy, "node 1: a term was changed"},
    {write_what_was_given, "node 0: it writes a given constant"},
    {swap_the_load, "node 0: it reads a constant that is not computed yet"},
    {load_too_much, "node 2: it runs at load"},
    {load_too_little, "node 1: it writes a constant in each run"},
    {fold_the_output, "it is constant, but seen from outside"},
    {lose_the_output, "outputs: port 0 has no value"},
};

static void each_planted_fault_is_named(void **state)
{
    for (size_t i = 0; i < DN_COUNT_OF(faults); i++) {
        sketch s = sketch_graph(*state, NULL);
        dn_ir *ir = trace(&s);
        assert_ok(dn_ir_validate(ir));
        faults[i].plant(ir);
        assert_fails(dn_ir_validate(ir), DUNNAGE_INVALID_ARGUMENT, faults[i].words);
        sketch_free(&s);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_planted_fault_is_named)};
    setenv("DUNNAGE_TEST_DEVICES", "cpu", true);
    return RUN_ON_DEVICES(tests);
}
