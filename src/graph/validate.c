#include "graph/validate.h"

#include "graph/usage.h"

#include <inttypes.h>
#include <stdlib.h>

static dunnage_status check_value(const dn_ir *ir, uint32_t v)
{
    const dn_value *value = &ir->values.items[v];
    DN_REQUIRE(value->label < ir->labels.count, "its label does not exist");
    DN_REQUIRE((value->kind == DN_VALUE_CAPTURED) == (value->captured != NULL),
               "only a captured value has a storage, and it must");
    DN_REQUIRE(!value->constant || value->kind == DN_VALUE_GIVEN || value->kind == DN_VALUE_RESULT,
               "it is constant, but seen from outside the graph");
    const dn_ports *ports = dn_ir_ports(ir, value->kind);
    DN_REQUIRE(!ports || (value->port < ports->count && ports->items[value->port].value == v),
               "its port does not lead back to it");
    return DUNNAGE_OK;
}

static dunnage_status check_ports(const dn_ir *ir, const dn_ports *ports, dn_value_kind kind)
{
    for (size_t i = 0; i < ports->count; i++) {
        const dn_port *port = &ports->items[i];
        DN_REQUIRE(port->value < ir->values.count && ir->values.items[port->value].kind == kind,
                   "port %zu has no value of its kind", i);
        DN_REQUIRE(dn_view_range(&port->view).end == ir->values.items[port->value].size,
                   "port %zu does not have its value's size", i);
    }
    return DUNNAGE_OK;
}

/* Makes the node safe to walk. */
static dunnage_status check_structure(const dn_ir *ir, const dn_node *node)
{
    DN_REQUIRE(node->term_count > 0, "it was removed, and the gap was not closed");
    DN_REQUIRE(node->kind != DN_NODE_COMPUTE || node->term_count == 1,
               "it computes, and has %zu terms", node->term_count);
    DN_REQUIRE((node->kind == DN_NODE_CALL) == (node->call != NULL),
               "only a call has a kernel, and it must");
    DN_REQUIRE(node->label < ir->labels.count, "its label does not exist");
    for (const dn_stored_term *term = node->terms; term < node->terms + node->term_count; term++) {
        DN_REQUIRE(dn_node_is_opaque(node) == (term->job == NULL),
                   "only an opaque node's terms lack jobs, and they must");
        DN_REQUIRE(term->operand_count > 0 && term->operand_count <= DN_MAX_OPERANDS,
                   "a term has %d operands", term->operand_count);
        for (int i = 0; i < term->operand_count; i++)
            DN_REQUIRE(term->values[i] < ir->values.count, "value %" PRIu32 " does not exist",
                       term->values[i]);
    }
    return DUNNAGE_OK;
}

static dunnage_status check_term(const dn_ir *ir, const dn_node *node, const dn_stored_term *stored)
{
    dn_term term;
    dn_term_load(stored, &term);
    const dn_job *job = &term.job;
    DN_TRY(dn_job_validate(job));
    DN_REQUIRE((job->kind == DN_JOB_MOVE) == (node->kind == DN_NODE_MOVE),
               "a job is not of the node's kind");
    DN_REQUIRE(term.values[DN_DESTINATION] == dn_node_result(node),
               "its terms write different values");
    DN_REQUIRE(dn_term_is_current(stored, &term), "a term was changed without being stored again");
    for (int i = 0; i < job->operand_count; i++)
        DN_REQUIRE(dn_job_stays_within(job, i, ir->values.items[term.values[i]].size),
                   "operand %d reaches outside value %" PRIu32, i, term.values[i]);
    return DUNNAGE_OK;
}

static dunnage_status check_use(const dn_ir *ir, size_t n, const dn_use_cursor *use,
                                const dn_usage *usage)
{
    const dn_node *node = &ir->nodes.items[n];
    const dn_value *value = &ir->values.items[use->value];
    const bool at_load = n < ir->load_count;
    DN_REQUIRE(!at_load || (value->constant && !dn_node_is_opaque(node)),
               "it runs at load, and is opaque or uses a value that is not constant");
    if (use->writes) {
        DN_REQUIRE(value->kind != DN_VALUE_GIVEN, "it writes a given constant");
        DN_REQUIRE(value->kind != DN_VALUE_INPUT || !ir->options.bind_inputs,
                   "it writes a bound input");
        DN_REQUIRE(at_load || !value->constant, "it writes a constant in each run");
    } else if (value->constant && value->kind == DN_VALUE_RESULT &&
               !(at_load && use->value == dn_node_result(node))) {
        DN_REQUIRE(usage->writers > 0 && usage->last_write < n,
                   "it reads a constant that is not computed yet");
    }
    return DUNNAGE_OK;
}

static dunnage_status check_node(const dn_ir *ir, size_t n, const dn_usage *usages)
{
    const dn_node *node = &ir->nodes.items[n];
    for (size_t t = 0; !dn_node_is_opaque(node) && t < node->term_count; t++)
        DN_TRY(check_term(ir, node, &node->terms[t]));
    for (dn_use_cursor use = {0}; dn_node_next(node, &use);)
        DN_TRY(check_use(ir, n, &use, &usages[use.value]));
    return DUNNAGE_OK;
}

static dunnage_status within(const char *what, size_t number, dunnage_status status)
{
    if (status)
        dn_message_prefix("%s %zu", what, number);
    return status;
}

dunnage_status dn_ir_validate(const dn_ir *ir)
{
    DN_REQUIRE(ir->load_count <= ir->nodes.count, "the load has more nodes than the graph");
    DN_TRY(dn_within("inputs", check_ports(ir, &ir->inputs, DN_VALUE_INPUT)));
    DN_TRY(dn_within("outputs", check_ports(ir, &ir->outputs, DN_VALUE_OUTPUT)));
    DN_TRY(dn_within("states", check_ports(ir, &ir->states, DN_VALUE_STATE)));
    for (uint32_t v = 0; v < ir->values.count; v++)
        DN_TRY(within("value", v, check_value(ir, v)));
    for (size_t n = 0; n < ir->nodes.count; n++)
        DN_TRY(within("node", n, check_structure(ir, &ir->nodes.items[n])));

    dn_usage *usages = dn_usage_find(ir);
    dunnage_status status = usages ? DUNNAGE_OK : DN_FAIL_MEMORY();
    for (size_t n = 0; !status && n < ir->nodes.count; n++)
        status = within("node", n, check_node(ir, n, usages));
    free(usages);
    return status;
}
