/* A call becomes copies of the function's nodes, with the caller's names for its inputs and
 * outputs, the caller's values for its attributes, and new names for the rest. So do the names
 * in their subgraphs. A call in a subgraph is left until that is read. */
#include "formats/onnx/functions.h"

#include "base/integer.h"
#include "formats/onnx/ops.h"
#include "formats/onnx/scope.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/* Nested calls multiply, so all of them together are held to a multiple of the file. */
enum { FREE_BYTES = 64 * DN_MIB, MOST_GROWTH = 16, BYTES_FOR_A_CALL = 256 };

/* ---- Writing messages. The first failure sticks. ---- */

typedef struct message_writer {
    DN_ARRAY(uint8_t) bytes;
    uint64_t *bytes_left;
    dunnage_status status;
} message_writer;

static dunnage_status spend(uint64_t *bytes_left, size_t size)
{
    if (size > *bytes_left)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "inlining the model's functions passes the limit of 64 MiB and %d times "
                       "the file",
                       MOST_GROWTH);
    *bytes_left -= size;
    return DUNNAGE_OK;
}

static void put_bytes(message_writer *writer, dn_bytes bytes)
{
    if (writer->status || bytes.size == 0 ||
        (writer->status = spend(writer->bytes_left, bytes.size)) ||
        (writer->status = DN_ARRAY_RESERVE(&writer->bytes, writer->bytes.count + bytes.size)))
        return;
    memcpy(writer->bytes.items + writer->bytes.count, bytes.data, bytes.size);
    writer->bytes.count += bytes.size;
}

static void put_varint(message_writer *writer, uint64_t number)
{
    do {
        const uint8_t byte = (uint8_t)(number & 0x7f) | (number > 0x7f ? 0x80 : 0);
        put_bytes(writer, (dn_bytes){&byte, 1});
    } while (number >>= 7);
}

/* A field whose content is two parts, one after the other. */
static void put_joined(message_writer *writer, uint32_t tag, dn_bytes first, dn_bytes second)
{
    put_varint(writer, tag << 3 | PB_WT_STRING);
    put_varint(writer, first.size + second.size);
    put_bytes(writer, first);
    put_bytes(writer, second);
}

static void put_field(message_writer *writer, uint32_t tag, dn_bytes content)
{
    put_joined(writer, tag, content, (dn_bytes){0});
}

static dn_bytes written(const message_writer *writer)
{
    return (dn_bytes){writer->bytes.items, writer->bytes.count};
}

/* The last field with this tag; empty if there is none. */
static dn_bytes field_of(dn_bytes message, uint32_t tag)
{
    dn_bytes content = {0};
    for (dn_pb_reader field = dn_pb_read(message); dn_pb_find(&field, tag);)
        content = field.bytes;
    return content;
}

/* ---- Finding functions ---- */

static message_writer write_key(dn_onnx_functions *functions, dn_bytes domain, dn_bytes name,
                                dn_bytes overload)
{
    message_writer key = {.bytes_left = &functions->bytes_left};
    put_field(&key, DN_FUNCTION_DOMAIN, dn_text_is(domain, "ai.onnx") ? (dn_bytes){0} : domain);
    put_field(&key, DN_FUNCTION_NAME, name);
    put_field(&key, DN_FUNCTION_OVERLOAD, overload);
    return key;
}

/* Takes over the writer's bytes, also after a failure. */
static dunnage_status keep(dn_onnx_functions *functions, const message_writer *writer)
{
    const dunnage_status status =
        writer->status ? writer->status : DN_ARRAY_PUSH(&functions->owned, writer->bytes.items);
    if (status)
        free(writer->bytes.items);
    return status;
}

dunnage_status dn_onnx_functions_read(dn_onnx_functions *functions, dn_bytes file)
{
    functions->bytes_left = FREE_BYTES + MOST_GROWTH * (uint64_t)file.size;
    for (dn_pb_reader field = dn_pb_read(file); dn_pb_find(&field, DN_MODEL_FUNCTION);) {
        const dn_bytes body = field.bytes, name = field_of(body, DN_FUNCTION_NAME);
        const message_writer key = write_key(functions, field_of(body, DN_FUNCTION_DOMAIN), name,
                                             field_of(body, DN_FUNCTION_OVERLOAD));
        uint32_t number;
        DN_TRY(keep(functions, &key));
        DN_TRY(dn_names_add(&functions->keys, written(&key), &number));
        if (number < functions->bodies.count)
            return DN_FAIL(DUNNAGE_BAD_FILE, "the function '%.*s' is defined twice", DN_TEXT(name));
        DN_TRY(DN_ARRAY_PUSH(&functions->bodies, body));
    }
    return DUNNAGE_OK;
}

void dn_onnx_functions_free(dn_onnx_functions *functions)
{
    for (size_t i = 0; i < functions->owned.count; i++)
        free(functions->owned.items[i]);
    free(functions->owned.items);
    free(functions->bodies.items);
    dn_names_free(&functions->keys);
}

/* `*body` is empty unless the node calls a function. An op of the library's comes first. */
static dunnage_status find_body(dn_onnx_functions *functions, dn_bytes node, dn_bytes *body)
{
    *body = (dn_bytes){0};
    if (functions->bodies.count == 0)
        return DUNNAGE_OK;
    const dn_onnx_identity identity = dn_onnx_identify(node);
    if (dn_onnx_find_op(identity.domain, identity.op_type))
        return DUNNAGE_OK;
    const message_writer key =
        write_key(functions, identity.domain, identity.op_type, field_of(node, DN_NODE_OVERLOAD));
    const uint32_t number =
        key.status ? DN_NO_NAME : dn_names_find(&functions->keys, written(&key));
    if (number != DN_NO_NAME)
        *body = functions->bodies.items[number];
    free(key.bytes.items);
    return key.status;
}

/* ---- Calls ---- */

/* What a function's own names stand for. */
typedef struct name_bindings {
    dn_names names;
    DN_ARRAY(dn_bytes) meanings;
} name_bindings;

typedef struct function_call {
    dn_onnx_functions *functions;
    dn_bytes node, body;
    name_bindings values, attributes;
    char prefix[DN_TEXT_LONGEST_SHOWN + 2]; /* Of its nodes' names. */
    char suffix[24];                        /* Of its inner values' names. */
} function_call;

/* The first meaning of a name holds. */
static dunnage_status bind(name_bindings *bindings, dn_bytes name, dn_bytes meaning)
{
    uint32_t number;
    DN_TRY(dn_names_add(&bindings->names, name, &number));
    return number < bindings->meanings.count ? DUNNAGE_OK
                                             : DN_ARRAY_PUSH(&bindings->meanings, meaning);
}

/* NULL for a name that is not bound. */
static const dn_bytes *meaning_of(const name_bindings *bindings, dn_bytes name)
{
    const uint32_t number = dn_names_find(&bindings->names, name);
    return number == DN_NO_NAME ? NULL : &bindings->meanings.items[number];
}

static dunnage_status bind_attributes(function_call *call, dn_bytes message, uint32_t tag)
{
    dn_pb_reader field = dn_pb_read(message);
    while (dn_pb_find(&field, tag))
        DN_TRY(bind(&call->attributes, field_of(field.bytes, DN_ATTRIBUTE_NAME), field.bytes));
    return dn_pb_check(&field);
}

/* An input that the caller omits is omitted wherever the function reads it. */
static dunnage_status bind_inputs(function_call *call)
{
    dn_pb_reader actual = dn_pb_read(call->node);
    for (dn_pb_reader formal = dn_pb_read(call->body); dn_pb_find(&formal, DN_FUNCTION_INPUT);)
        DN_TRY(bind(&call->values, formal.bytes,
                    dn_pb_find(&actual, DN_NODE_INPUT) ? actual.bytes : (dn_bytes){0}));
    if (dn_pb_find(&actual, DN_NODE_INPUT))
        return DN_FAIL(DUNNAGE_BAD_FILE, "it has more inputs than its function");
    return DUNNAGE_OK;
}

/* An output that is also an input, or an earlier output, needs a node to give it its second name.
 */
static dunnage_status bind_outputs(function_call *call, message_writer *graph)
{
    dn_pb_reader formal = dn_pb_read(call->body);
    for (dn_pb_reader actual = dn_pb_read(call->node); dn_pb_find(&actual, DN_NODE_OUTPUT);) {
        if (!dn_pb_find(&formal, DN_FUNCTION_OUTPUT))
            return DN_FAIL(DUNNAGE_BAD_FILE, "it has more outputs than its function");
        if (actual.bytes.size == 0)
            continue;
        const dn_bytes *known = meaning_of(&call->values, formal.bytes);
        if (!known) {
            DN_TRY(bind(&call->values, formal.bytes, actual.bytes));
            continue;
        }
        message_writer copy = {.bytes_left = graph->bytes_left};
        put_field(&copy, DN_NODE_OP_TYPE, dn_text_of("Identity"));
        put_field(&copy, DN_NODE_INPUT, *known);
        put_field(&copy, DN_NODE_OUTPUT, actual.bytes);
        put_field(graph, DN_GRAPH_NODE, written(&copy));
        free(copy.bytes.items);
        DN_TRY(copy.status);
    }
    return DUNNAGE_OK;
}

static void put_value(message_writer *node, const function_call *call, uint32_t tag, dn_bytes name)
{
    const dn_bytes *meaning = name.size ? meaning_of(&call->values, name) : &name;
    if (meaning)
        put_field(node, tag, *meaning);
    else
        put_joined(node, tag, name, dn_text_of(call->suffix));
}

static dunnage_status rewrite_node(const function_call *call, dn_bytes message, int depth,
                                   message_writer *node);

/* The messages on the way from an attribute to a name. */
typedef enum message_kind {
    ATTRIBUTE,
    GRAPH,
    NODE,
    VALUE_INFO,
    SPARSE,
    TENSOR,
    NAME,
    OTHER,
} message_kind;

static message_kind kind_of_field(message_kind kind, uint32_t tag)
{
    static const struct {
        message_kind within;
        uint32_t tag;
        message_kind kind;
    } fields[] = {
        {ATTRIBUTE, DN_ATTRIBUTE_GRAPH, GRAPH},       {GRAPH, DN_GRAPH_NODE, NODE},
        {GRAPH, DN_GRAPH_INPUT, VALUE_INFO},          {GRAPH, DN_GRAPH_OUTPUT, VALUE_INFO},
        {GRAPH, DN_GRAPH_VALUE_INFO, VALUE_INFO},     {GRAPH, DN_GRAPH_INITIALIZER, TENSOR},
        {GRAPH, DN_GRAPH_SPARSE_INITIALIZER, SPARSE}, {SPARSE, DN_SPARSE_VALUES, TENSOR},
        {VALUE_INFO, DN_VALUE_INFO_NAME, NAME},       {TENSOR, DN_TENSOR_NAME, NAME},
    };

    for (size_t i = 0; i < DN_COUNT_OF(fields); i++) {
        if (fields[i].within == kind && fields[i].tag == tag)
            return fields[i].kind;
    }
    return OTHER;
}

/* A field with a copy of the message, in which each value has its new name. */
static void put_renamed(message_writer *outer, const function_call *call, uint32_t tag,
                        dn_bytes message, message_kind kind, int depth)
{
    message_writer copy = {.bytes_left = outer->bytes_left, .status = outer->status};
    if (!copy.status && kind == GRAPH)
        copy.status = dn_onnx_check_limit((size_t)depth++, DN_ONNX_MAX_NESTING, "nested subgraphs");
    if (!copy.status && kind == NODE)
        copy.status = rewrite_node(call, message, depth, &copy);
    dn_pb_reader field = dn_pb_read(kind == NODE ? (dn_bytes){0} : message);
    for (size_t left = message.size; !copy.status && dn_pb_next(&field);
         left = field.stream.bytes_left) {
        const message_kind inner = kind_of_field(kind, field.tag);
        if (inner == OTHER)
            put_bytes(&copy, (dn_bytes){field.end - left, left - field.stream.bytes_left});
        else if (inner == NAME)
            put_value(&copy, call, field.tag, field.bytes);
        else
            put_renamed(&copy, call, field.tag, field.bytes, inner, depth);
    }
    outer->status = copy.status ? copy.status : dn_pb_check(&field);
    put_field(outer, tag, written(&copy));
    free(copy.bytes.items);
}

/* One that refers to an attribute which the caller does not give is left out. */
static void put_attribute(message_writer *node, const function_call *call, dn_bytes attribute,
                          int depth)
{
    const dn_bytes reference = field_of(attribute, DN_ATTRIBUTE_REFERENCE);
    const dn_bytes *given = reference.size ? meaning_of(&call->attributes, reference) : NULL;
    if (reference.size == 0 && field_of(attribute, DN_ATTRIBUTE_GRAPH).size)
        put_renamed(node, call, DN_NODE_ATTRIBUTE, attribute, ATTRIBUTE, depth);
    else if (reference.size == 0)
        put_field(node, DN_NODE_ATTRIBUTE, attribute);
    if (!given || node->status)
        return;
    message_writer renamed = {.bytes_left = node->bytes_left};
    renamed.status = spend(node->bytes_left, given->size);
    put_field(&renamed, DN_ATTRIBUTE_NAME, field_of(attribute, DN_ATTRIBUTE_NAME));
    dn_pb_reader field = dn_pb_read(*given);
    for (size_t left = given->size; dn_pb_next(&field); left = field.stream.bytes_left) {
        if (field.tag != DN_ATTRIBUTE_NAME)
            put_bytes(&renamed, (dn_bytes){field.end - left, left - field.stream.bytes_left});
    }
    node->status = renamed.status ? renamed.status : dn_pb_check(&field);
    put_field(node, DN_NODE_ATTRIBUTE, written(&renamed));
    free(renamed.bytes.items);
}

static dunnage_status rewrite_node(const function_call *call, dn_bytes message, int depth,
                                   message_writer *node)
{
    put_joined(node, DN_NODE_NAME, dn_text_of(call->prefix), dn_onnx_identify(message).name);
    dn_pb_reader field = dn_pb_read(message);
    while (dn_pb_next(&field)) {
        if (field.tag == DN_NODE_INPUT || field.tag == DN_NODE_OUTPUT)
            put_value(node, call, field.tag, field.bytes);
        else if (field.tag == DN_NODE_ATTRIBUTE)
            put_attribute(node, call, field.bytes, depth);
        else if (field.tag == DN_NODE_OP_TYPE || field.tag == DN_NODE_DOMAIN ||
                 field.tag == DN_NODE_OVERLOAD)
            put_field(node, field.tag, field.bytes);
    }
    return node->status ? node->status : dn_pb_check(&field);
}

static dunnage_status put_call(dn_onnx_functions *functions, dn_bytes node, dn_bytes body,
                               int depth, message_writer *graph);

static dunnage_status put_body(function_call *call, int depth, message_writer *graph)
{
    DN_TRY(bind_attributes(call, call->node, DN_NODE_ATTRIBUTE));
    DN_TRY(bind_attributes(call, call->body, DN_FUNCTION_DEFAULT_ATTRIBUTE));
    DN_TRY(bind_inputs(call));
    DN_TRY(bind_outputs(call, graph));
    for (dn_pb_reader field = dn_pb_read(call->body); dn_pb_find(&field, DN_FUNCTION_NODE);) {
        message_writer node = {.bytes_left = graph->bytes_left};
        dn_bytes callee = {0};
        dunnage_status status = rewrite_node(call, field.bytes, 0, &node);
        if (!status)
            status = find_body(call->functions, written(&node), &callee);
        if (!status && callee.size)
            status = put_call(call->functions, written(&node), callee, depth + 1, graph);
        else if (!status)
            put_field(graph, DN_GRAPH_NODE, written(&node));
        free(node.bytes.items);
        DN_TRY(status ? status : graph->status);
    }
    return graph->status;
}

static dunnage_status put_call(dn_onnx_functions *functions, dn_bytes node, dn_bytes body,
                               int depth, message_writer *graph)
{
    if (depth == DN_ONNX_MAX_NESTING)
        return DN_FAIL(DUNNAGE_UNSUPPORTED,
                       "a function calls itself, or calls nest deeper than the limit of %d",
                       DN_ONNX_MAX_NESTING);
    DN_TRY(spend(&functions->bytes_left, BYTES_FOR_A_CALL + body.size));
    function_call call = {.functions = functions, .node = node, .body = body};
    const dn_bytes name = dn_onnx_identify(node).name;
    snprintf(call.prefix, sizeof call.prefix, "%.*s/", DN_TEXT(name));
    snprintf(call.suffix, sizeof call.suffix, " (%" PRIu64 ")", ++functions->calls);

    const dunnage_status status = put_body(&call, depth, graph);
    dn_names_free(&call.values.names);
    dn_names_free(&call.attributes.names);
    free(call.values.meanings.items);
    free(call.attributes.meanings.items);
    return status;
}

dunnage_status dn_onnx_inline(dn_onnx_functions *functions, dn_bytes node, dn_bytes *graph)
{
    dn_bytes body;
    *graph = (dn_bytes){0};
    DN_TRY(find_body(functions, node, &body));
    if (body.size == 0)
        return DUNNAGE_OK;
    message_writer nodes = {.bytes_left = &functions->bytes_left};
    nodes.status = put_call(functions, node, body, 0, &nodes);
    DN_TRY(keep(functions, &nodes));
    *graph = nodes.bytes.count ? written(&nodes) : dn_text_of("");
    return DUNNAGE_OK;
}
