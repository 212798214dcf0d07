/* Convolution. */
#include "ops/compute.h"

#include "base/sized.h"
#include "ops/integer.h"
#include "ops/parameters.h"

#include <inttypes.h>

static dunnage_status check_filters(const dn_view *x, const dn_view *weights, int64_t groups)
{
    DN_REQUIRE(weights->rank == x->rank, "weights have shape %s; expected rank %d, as x",
               dn_shape_text(weights->rank, weights->shape).text, x->rank);
    DN_REQUIRE(groups > 0 && x->shape[1] % groups == 0 && weights->shape[0] % groups == 0,
               "groups is %" PRId64 "; expected a divisor of the %" PRId64 " input and the %" PRId64
               " output channels",
               groups, x->shape[1], weights->shape[0]);
    DN_REQUIRE(weights->shape[1] == x->shape[1] / groups,
               "weights have shape %s; expected %" PRId64 " input channels on axis 1",
               dn_shape_text(weights->rank, weights->shape).text, x->shape[1] / groups);
    return DUNNAGE_OK;
}

static void choose_layout(const dunnage_queue *queue, dn_view *view)
{
    const dn_tracer *tracer = dn_queue_tracer(queue);
    dn_view_pack_channels(view, !(tracer && tracer->channels_first));
}

static void add_filters(dn_task *task, const dunnage_tensor *weights)
{
    dn_view views[1 + DN_PARAMETER_COUNT] = {weights->view};
    for (int i = 0; i < DN_PARAMETER_COUNT && weights->quantization.parameters[i]; i++) {
        dn_view *parameter = &views[1 + i];
        *parameter = weights->quantization.parameters[i]->view;
        parameter->strides[0] *= parameter->shape[0] > 1;
        parameter->shape[0] = weights->view.shape[0];
    }
    dn_compute_add_weights(task, weights, views);
    if (dn_tensor_is_quantized(weights))
        task->job.packing.block =
            DN_MAX(dn_view_count(&weights->view) / DN_MAX(weights->view.shape[0], 1), 1);
}

/* Starts a task that has yet to be given its weights, and finds the result's view. */
static dunnage_status begin(const dunnage_queue *queue, const dunnage_tensor *x,
                            const dunnage_tensor *weights, const dunnage_window_options *options,
                            dn_task *task, dn_view *wanted)
{
    DN_TRY(dn_window_check_rank(&x->view));
    const int64_t groups = options->groups ? options->groups : 1;
    DN_TRY(check_filters(&x->view, &weights->view, groups));

    dn_compute_begin(task, DN_JOB_CONV, x, &x->view);
    task->job.conv.groups = groups;
    *wanted = x->view;
    wanted->shape[1] = weights->view.shape[0];
    DN_TRY(dn_window_resolve(&x->view, &weights->view.shape[2], options, &task->job.conv.window,
                             wanted->shape));
    choose_layout(queue, wanted);
    return DUNNAGE_OK;
}

static dunnage_status convolve(dunnage_queue *queue, const dunnage_tensor *x,
                               const dunnage_tensor *weights, const dunnage_tensor *bias,
                               const dunnage_window_options *options, dunnage_dtype dtype,
                               dunnage_tensor **result)
{
    dn_task task;
    dn_view wanted;
    DN_TRY(begin(queue, x, weights, options, &task, &wanted));
    wanted.dtype = dtype;
    add_filters(&task, weights);
    if (bias) {
        dn_view stretched;
        DN_TRY(dn_compute_per_channel("bias", bias, &wanted, &stretched));
        dn_compute_add_step(&task, DN_STEP_ADD, bias, &stretched);
    }
    return dn_compute_finish(queue, &task, &wanted, result);
}

/* Filters over one channel are small, and their kernel reads only floats. */
static dunnage_status convolve_floats(dunnage_queue *queue, const dunnage_tensor *x,
                                      const dunnage_tensor *weights, const dunnage_tensor *bias,
                                      const dunnage_window_options *options,
                                      dunnage_tensor **result)
{
    const dunnage_dtype precision = options->precision;
    DN_TRY(dn_compute_check_float(queue, "x", x));
    DN_TRY(dn_compute_check_weights(queue, "weights", weights, x, x->view.dtype));
    if (bias)
        DN_TRY(dn_compute_check_like(queue, "bias", bias, x));
    const bool small =
        dn_tensor_is_quantized(weights) && weights->view.rank > 1 && weights->view.shape[1] == 1;
    dunnage_tensor *input = NULL, *filters = NULL;
    if (!small && dn_compute_can_decode(weights, DN_NEW_AXIS, 1U << 0))
        DN_TRY(dn_compute_round(queue, weights, precision, &filters));
    else
        DN_TRY(dunnage_op_dequantize(
            queue, weights, dn_dtype_is_half_float(precision) ? precision : DUNNAGE_FLOAT32,
            &filters));
    dunnage_status status = dn_compute_round(queue, x, precision, &input);
    if (!status)
        status = convolve(queue, input, filters, bias, options, x->view.dtype, result);
    dunnage_tensor_release(input);
    dunnage_tensor_release(filters);
    return status;
}

static dunnage_status convolve_integers(dunnage_queue *queue, const dunnage_tensor *x,
                                        const dunnage_tensor *weights, const dunnage_tensor *bias,
                                        const dunnage_window_options *options,
                                        dunnage_tensor **result)
{
    DN_TRY(dn_op_check_source(queue, "x", x));
    DN_TRY(dn_op_check_source(queue, "weights", weights));
    dn_task task;
    dn_view wanted, stretched;
    DN_TRY(begin(queue, x, weights, options, &task, &wanted));
    dn_task_add(&task, weights->storage, &weights->view);
    if (bias) {
        DN_TRY(dn_op_check_input(queue, "bias", bias));
        DN_TRY(dn_op_check_dtype("bias", bias, "a sum of integers", DUNNAGE_INT32));
        DN_TRY(dn_compute_per_channel("bias", bias, &wanted, &stretched));
    }

    dn_factor factors[] = {{.name = "x", .tensor = x}, {.name = "weights", .tensor = weights}};
    for (int axis = 0; axis < wanted.rank; axis++) {
        factors[0].from[axis] = DN_NEW_AXIS;
        factors[1].from[axis] = axis == DN_CHANNEL_AXIS ? 0 : DN_NEW_AXIS;
    }
    dunnage_tensor *destination;
    DN_TRY(dn_integer_begin(queue, &task, &wanted, factors, result, &destination));
    if (bias) {
        const dn_argument a = {dn_task_add(&task, bias->storage, &stretched), DUNNAGE_INT32, 0};
        dn_task_step(&task, (dn_step){.op = DN_STEP_ADD, .dtype = DUNNAGE_INT32, .a = a});
    }
    return dn_op_end(dn_compute_run(queue, &task), destination, result);
}

static dunnage_status conv(dunnage_queue *queue, const dunnage_tensor *x,
                           const dunnage_tensor *weights, const dunnage_tensor *bias,
                           const dunnage_window_options *given, dunnage_tensor **result)
{
    dunnage_window_options options;
    DN_TRY(DN_SIZED_READ(given, &options));
    DN_REQUIRE(!options.ceil_mode, "ceil_mode is set; it is for pooling only");
    DN_TRY(dn_compute_check_precision(options.precision));
    if (dn_integer_is_operand(x) && dn_integer_is_operand(weights))
        return convolve_integers(queue, x, weights, bias, &options, result);
    return convolve_floats(queue, x, weights, bias, &options, result);
}

dunnage_status dunnage_op_conv(dunnage_queue *queue, const dunnage_tensor *x,
                               const dunnage_tensor *weights, const dunnage_tensor *bias,
                               const dunnage_window_options *options, dunnage_tensor **result)
{
    return dn_within("conv", conv(queue, x, weights, bias, options, result));
}
