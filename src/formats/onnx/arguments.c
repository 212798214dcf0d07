#include "formats/onnx/arguments.h"

#include "base/integer.h"
#include "base/sized.h"

#include <dunnage/quantization.h>
#include <dunnage/tensor.h>

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct description {
    char text[512];
    size_t length;
} description;

static void append(description *to, const char *separator, const char *word)
{
    const size_t room = sizeof to->text - to->length;
    const int length = snprintf(to->text + to->length, room, "%s%s", separator, word);
    to->length += DN_MIN((size_t)length, room - 1);
}

/* "batch, 3, 224, 224" */
static description describe_shape(const dn_onnx_port *port)
{
    description result = {0};
    for (int axis = 0; axis < port->rank; axis++) {
        char extent[24] = "?";
        if (port->shape[axis] >= 0)
            snprintf(extent, sizeof extent, "%" PRId64, port->shape[axis]);
        append(&result, axis ? ", " : "", *port->symbols[axis] ? port->symbols[axis] : extent);
    }
    return result;
}

static description describe_inputs(const dunnage_model *model)
{
    description result = {0};
    for (size_t i = 0; i < model->required_inputs; i++)
        append(&result, i ? ", " : "", model->inputs.items[i].name);
    if (result.length == 0)
        append(&result, "", "none");
    return result;
}

static dunnage_status describe_from_tensor(dunnage_model_input *input)
{
    dunnage_quantization quantization = {.struct_size = sizeof quantization};
    DN_TRY(dunnage_tensor_get_quantization(input->tensor, &quantization));
    const bool bare = !quantization.scale && !dunnage_tensor_packing(input->tensor, NULL);
    dunnage_tensor_release(quantization.scale);
    dunnage_tensor_release(quantization.zero_point);
    DN_REQUIRE(bare, "its tensor is quantized or packed; expected a bare one");
    input->dtype = dunnage_tensor_dtype(input->tensor);
    input->rank = dunnage_tensor_rank(input->tensor);
    input->shape = dunnage_tensor_shape(input->tensor);
    input->data = NULL;
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_check_port(const dn_onnx_port *port, dunnage_dtype dtype, int rank,
                                  const int64_t *shape)
{
    DN_REQUIRE(!port->dtype || dtype == port->dtype, "its type is %s; expected %s",
               dunnage_dtype_name(dtype), dunnage_dtype_name(port->dtype));
    bool fits = port->rank < 0 || port->rank == rank;
    for (int axis = 0; fits && axis < port->rank; axis++)
        fits = port->shape[axis] < 0 || port->shape[axis] == shape[axis];
    DN_REQUIRE(fits, "its shape is %s; expected [%s]", dn_shape_text(rank, shape).text,
               describe_shape(port).text);
    return DUNNAGE_OK;
}

static dunnage_status accept(dunnage_model_input *input, dn_onnx_argument *argument)
{
    if ((argument->tensor = input->tensor))
        DN_TRY(describe_from_tensor(input));
    DN_TRY(dn_ndarray_describe(input->dtype, input->rank, input->shape, &argument->array));
    argument->array.data = argument->array.size ? input->data : "";
    argument->given = true;
    return dn_onnx_check_port(argument->port, input->dtype, input->rank, input->shape);
}

static dunnage_status take_named(const dunnage_model *model, const char *name, const bool *held,
                                 bool *taken, dn_onnx_argument *argument)
{
    const uint32_t input = dn_names_find(&model->input_names, dn_text_of(name));
    DN_REQUIRE(input != DN_NO_NAME, "the model has no input '%s'; its inputs are: %s", name,
               describe_inputs(model).text);
    DN_REQUIRE(!held || !held[input], "input '%s' is given, but the state holds it", name);
    DN_REQUIRE(!taken[input], "input '%s' is given twice", name);
    taken[input] = true;
    argument->port = &model->inputs.items[input];
    return DUNNAGE_OK;
}

/* The next input that is required and not taken; after the last, a number past them. */
static size_t take_next(const dunnage_model *model, const bool *taken, size_t *next)
{
    while (*next < model->required_inputs && taken[*next])
        ++*next;
    return (*next)++;
}

static dunnage_status match(const dunnage_model *model, size_t count,
                            const dunnage_model_input *inputs, const bool *held, bool *taken,
                            dn_onnx_arguments *arguments)
{
    dunnage_model_input input;
    for (size_t i = 0; i < count; i++) {
        DN_TRY(DN_ARRAY_PUSH(arguments, (dn_onnx_argument){0}));
        DN_TRY(dn_sized_read_item(inputs, i, &input, sizeof input));
        if (input.name)
            DN_TRY(take_named(model, input.name, held, taken, &arguments->items[i]));
    }

    size_t next = 0;
    for (size_t i = 0; i < count; i++) {
        dn_onnx_argument *argument = &arguments->items[i];
        DN_TRY(dn_sized_read_item(inputs, i, &input, sizeof input));
        if (!input.name) {
            const size_t place = take_next(model, taken, &next);
            DN_REQUIRE(place < model->required_inputs,
                       "%zu inputs are too many; the model's are: %s", count,
                       describe_inputs(model).text);
            argument->port = &model->inputs.items[place];
        }
        const dunnage_status status = accept(&input, argument);
        if (status) {
            dn_message_prefix("input '%s'", argument->port->name);
            return status;
        }
    }
    for (size_t place; (place = take_next(model, taken, &next)) < model->required_inputs;)
        DN_TRY(DN_ARRAY_PUSH(arguments, (dn_onnx_argument){.port = &model->inputs.items[place]}));
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_match_arguments(const dunnage_model *model, size_t count,
                                       const dunnage_model_input *inputs, const bool *held,
                                       dn_onnx_arguments *arguments)
{
    arguments->count = 0;
    DN_REQUIRE(inputs || count == 0, "inputs is NULL; expected %zu of them", count);

    bool *taken = calloc(model->inputs.count + 1, sizeof *taken);
    if (!taken)
        return DN_FAIL_MEMORY();
    if (held)
        memcpy(taken, held, model->inputs.count * sizeof *taken);
    const dunnage_status status = match(model, count, inputs, held, taken, arguments);
    free(taken);
    return status;
}

dunnage_status dn_onnx_key_append(dn_onnx_key *key, const void *data, size_t size)
{
    DN_TRY(DN_ARRAY_RESERVE(key, key->count + size));
    if (size)
        memcpy(key->items + key->count, data, size);
    key->count += size;
    return DUNNAGE_OK;
}

dunnage_status dn_onnx_key_append_type(dn_onnx_key *key, const dn_onnx_argument *argument,
                                       bool with_shape)
{
    const dn_ndarray *array = &argument->array;
    const int64_t facts[] = {argument->port->value, array->dtype, array->rank};
    DN_TRY(dn_onnx_key_append(key, facts, sizeof facts));
    return dn_onnx_key_append(key, array->shape,
                              with_shape ? (size_t)array->rank * sizeof *array->shape : 0);
}
