/* A check's inputs, which are the same on every device, and its run on one. */
#include "bench/random.h"
#include "doctor/check/check.h"

/* Makes a tensor of the array, converted to `dtype`, and frees the array. */
static dunnage_tensor *place(check_trial *trial, dn_ndarray *array, dunnage_dtype dtype,
                             bool constant)
{
    dunnage_scope *scope = trial->scope;
    dunnage_tensor *tensor;
    DUNNAGE_TRY(scope, dn_ndarray_convert(array, dtype));
    if (constant && trial->graph) {
        tensor = DUNNAGE_MAKE(scope, dunnage_graph_add_constant_copy, trial->graph, dtype,
                              array->rank, array->shape, array->data);
    } else {
        tensor = DUNNAGE_MAKE(scope, dunnage_tensor_create, dunnage_queue_device(trial->queue),
                              dtype, array->rank, array->shape, NULL);
        DUNNAGE_TRY(scope, dunnage_tensor_write(trial->queue, tensor, array->data, array->size));
    }
    dn_ndarray_free(array);
    return tensor;
}

static dunnage_tensor *make_floats(check_trial *trial, dunnage_dtype dtype, int rank,
                                   const int64_t *shape, bool constant)
{
    dn_ndarray array = {0};
    if (!DUNNAGE_TRY(trial->scope, dn_ndarray_create(DUNNAGE_FLOAT32, rank, shape, &array)))
        return NULL;
    float *values = array.owned;
    for (int64_t i = 0; i < array.count; i++)
        values[i] = (float)(bench_random(&trial->random) >> 40) * 0x1p-23F - 1;
    return place(trial, &array, dtype, constant);
}

dunnage_tensor *check_floats(check_trial *trial, dunnage_dtype dtype, int rank,
                             const int64_t *shape)
{
    return make_floats(trial, dtype, rank, shape, false);
}

dunnage_tensor *check_weights(check_trial *trial, int rank, const int64_t *shape)
{
    return make_floats(trial, trial->check->dtype, rank, shape, true);
}

dunnage_tensor *check_integers(check_trial *trial, dunnage_dtype dtype, int64_t least, int64_t most,
                               int rank, const int64_t *shape)
{
    dn_ndarray array = {0};
    if (!DUNNAGE_TRY(trial->scope, dn_ndarray_create(DUNNAGE_INT64, rank, shape, &array)))
        return NULL;
    int64_t *values = array.owned;
    for (int64_t i = 0; i < array.count; i++)
        values[i] = bench_between(&trial->random, least, most);
    return place(trial, &array, dtype, false);
}

dunnage_tensor *check_input(check_trial *trial, int rank, const int64_t *shape)
{
    const dunnage_dtype dtype = trial->check->dtype;
    return dn_dtype_kind(dtype) == 'f' ? check_floats(trial, dtype, rank, shape)
                                       : check_integers(trial, dtype, 0, 100, rank, shape);
}

/* Scales are float16 at even offsets. So with the exponent of every pair of bytes held in a narrow
 * range, whichever are scales are finite, normal and of like size. */
dunnage_tensor *check_blocks(check_trial *trial, int64_t rows, int64_t columns)
{
    const char *format = trial->check->packing;
    int64_t elements = 1, bytes = 0;
    dn_ndarray array = {0};
    if (!DUNNAGE_TRY(trial->scope, dunnage_packing_get_block(format, &elements, &bytes)) ||
        !DUNNAGE_TRY(trial->scope,
                     dn_ndarray_create(DUNNAGE_UINT8,
                                       DUNNAGE_LIST(rows, columns / elements * bytes), &array)))
        return NULL;
    uint16_t *pairs = array.owned;
    for (int64_t i = 0; i < array.count / 2; i++)
        pairs[i] = (uint16_t)((bench_random(&trial->random) & 0x8fff) | 0x1000);
    dunnage_tensor *stored = place(trial, &array, DUNNAGE_UINT8, true);
    return VIEW(with_packing, stored, format);
}

static dunnage_status compute_and_read(check_trial *trial, dn_ndarray *result)
{
    dunnage_scope *scope = trial->scope;
    dunnage_program *program = NULL;
    const dunnage_tensor *tensor = trial->check->compute(trial);
    if (trial->graph && DUNNAGE_TRY(scope, dunnage_graph_add_output(trial->graph, "y", tensor)) &&
        DUNNAGE_TRY(scope, dunnage_graph_compile(trial->graph, &program)) &&
        DUNNAGE_TRY(scope, dunnage_program_run(trial->queue, program)))
        tensor = dunnage_program_output(program, 0);
    DUNNAGE_TRY(scope, dn_ndarray_create_like(tensor, result));
    DUNNAGE_TRY(scope, dunnage_tensor_read(trial->queue, tensor, result->owned, result->size));
    dunnage_program_release(program);
    return dunnage_scope_check(scope);
}

dunnage_status check_compute(const kernel_check *check, dunnage_device *device, dn_ndarray *result)
{
    /* Each check has its own numbers, so what an earlier one left in memory is never right. */
    check_trial trial = {.check = check};
    for (const char *c = check->name; *c; c++)
        trial.random = 31 * trial.random + (uint8_t)*c;

    *result = (dn_ndarray){0};
    dunnage_status status = dunnage_queue_create(device, NULL, &trial.queue);
    if (!status && check->compiled)
        status = dunnage_graph_create(device, NULL, &trial.graph);
    if (!status)
        status = dunnage_scope_create(trial.graph ? dunnage_graph_queue(trial.graph) : trial.queue,
                                      NULL, &trial.scope);
    if (!status)
        status = compute_and_read(&trial, result);
    dunnage_scope_release(trial.scope);
    dunnage_graph_release(trial.graph);
    dunnage_queue_release(trial.queue);
    return status;
}
