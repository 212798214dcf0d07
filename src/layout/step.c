#include "layout/step.h"

#include "layout/dtype.h"

#include <dunnage/elementwise.h>
#include <dunnage/tools.h>

enum { FUSES = 1, COMMUTES = 2, INEXACT = 4, BOOLS_TOO = 8 };

#define COLUMNS(name_, onnx, arity_, parameters_, cost_, traits)                                   \
    .name = (name_), .arity = (arity_), .parameters = (parameters_), .cost = DN_COST_##cost_,      \
    .fuses = (traits)&FUSES, .commutes = (traits)&COMMUTES, .inexact = (traits)&INEXACT
#define FUNCTION(NAME, ...) .function = DUNNAGE_##NAME, COLUMNS(__VA_ARGS__)

#define BASIC(number, NAME, ...)                                                                   \
    [number] = {COLUMNS(__VA_ARGS__), .bools = true, .integers = true, .floats = true},
#define LOGIC(number, ...) [number] = {FUNCTION(__VA_ARGS__), .bools = true},
#define INTEGER(number, ...) [number] = {FUNCTION(__VA_ARGS__), .integers = true},
#define FLOAT(number, ...) [number] = {FUNCTION(__VA_ARGS__), .floats = true},
#define NUMBER(number, ...) [number] = {FUNCTION(__VA_ARGS__), .integers = true, .floats = true},
#define COMPARE(number, NAME, name, onnx, arity, parameters, cost, traits)                         \
    [number] = {FUNCTION(NAME, name, onnx, arity, parameters, cost, traits),                       \
                .bools = (traits)&BOOLS_TOO, .integers = true, .floats = true, .compares = true},

const dn_step_traits dn_steps[DN_STEP_LIMIT] = {
    DN_STEPS(BASIC, LOGIC, INTEGER, FLOAT, NUMBER, COMPARE)};

bool dn_step_takes(dn_step_op op, dunnage_dtype dtype)
{
    if (dtype == DUNNAGE_BOOL)
        return dn_steps[op].bools;
    return dn_dtype_is_float(dtype) ? dn_steps[op].floats : dn_steps[op].integers;
}

#define BY_FUNCTION(number, NAME, name, onnx, arity, ...) [(arity)-1][DUNNAGE_##NAME] = (number),

bool dn_step_find(int arity, int function, dn_step_op *op)
{
    static const uint8_t steps[2][DN_STEP_LIMIT] = {DN_EACH_FUNCTION(BY_FUNCTION)};
    *op = (dn_step_op)((unsigned)function < DN_STEP_LIMIT ? steps[arity - 1][function] : 0);
    return *op != 0;
}

bool dn_function_describe(int arity, int function, dn_function_info *info)
{
    dn_step_op op;
    if (!dn_step_find(arity, function, &op))
        return false;
    const dn_step_traits *row = &dn_steps[op];
    *info = (dn_function_info){row->name, row->parameters, row->floats && !row->integers,
                               row->compares};
    return true;
}
