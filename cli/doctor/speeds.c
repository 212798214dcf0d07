/* The speeds that times are predicted from. Kernels are timed in programs, as a model's run. */
#include "doctor/measure.h"

enum { LEAST_SIDE = 64, MOST_SIDE = 8192, CHAIN_KERNELS = 256 };

/* A product that takes this long is large enough to reach the device's speed. */
static const double product_seconds = 0.02;

static dunnage_status run_program(probe_trial *with)
{
    return dunnage_program_run(with->queue, with->program);
}

static dunnage_status await_program(probe_trial *with)
{
    const dunnage_status status = run_program(with);
    return status ? status : dunnage_queue_finish(with->queue);
}

/* Compiles and times a graph that was built with this status, and releases it. */
static double time_graph(stopwatch *watch, action *act, dunnage_graph *graph, dunnage_status status)
{
    probe_trial trial = {0};
    watch->status = status ? status : dunnage_graph_compile(graph, &trial.program);
    dunnage_graph_release(graph);
    const double seconds = doctor_seconds_for(watch, act, trial);
    dunnage_program_release(trial.program);
    return seconds;
}

/* Of noise, since a GPU multiplies zeros with less power, and so at a higher clock. */
static dunnage_status make_square(dunnage_queue *queue, const uint8_t *noise, int64_t side,
                                  dunnage_dtype dtype, dunnage_tensor **square)
{
    dunnage_tensor *bytes = NULL;
    dunnage_status status = dunnage_tensor_create(dunnage_queue_device(queue), DUNNAGE_INT8,
                                                  DUNNAGE_LIST(side, side), NULL, &bytes);
    status = status ? status : dunnage_tensor_write(queue, bytes, noise, (size_t)(side * side));
    status = status ? status : dunnage_op_cast(queue, bytes, dtype, NULL, square);
    dunnage_tensor_release(bytes);
    return status;
}

static double time_product(stopwatch *watch, const uint8_t *noise, int64_t side,
                           dunnage_dtype dtype)
{
    dunnage_graph *graph = NULL;
    dunnage_tensor *square = NULL, *product = NULL;
    dunnage_status status = make_square(watch->queue, noise, side, dtype, &square);
    status =
        status ? status : dunnage_graph_create(dunnage_queue_device(watch->queue), NULL, &graph);
    status =
        status ? status : dunnage_op_matmul(dunnage_graph_queue(graph), square, square, &product);
    status = status ? status : dunnage_graph_add_output(graph, "product", product);
    dunnage_tensor_release(square);
    dunnage_tensor_release(product);
    return time_graph(watch, run_program, graph, status);
}

/* 0 if not even the least product fits in `most_bytes`. */
static double product_flops(stopwatch *watch, const uint8_t *noise, uint64_t most_bytes,
                            dunnage_dtype dtype)
{
    double best = 0, seconds = 0;
    for (int64_t side = LEAST_SIDE; side <= MOST_SIDE && seconds < product_seconds; side *= 2) {
        if (watch->status || (uint64_t)(side * side) * sizeof(float) > most_bytes)
            break;
        seconds = time_product(watch, noise, side, dtype);
        const double flops = 2 * (double)(side * side * side) / seconds;
        best = flops > best ? flops : best;
    }
    return best;
}

/* With no passes, which would make one kernel of the chain. */
static double time_chain(stopwatch *watch, action *act, int kernels)
{
    uint32_t passes = 0;
    for (dunnage_pass pass = 0; dunnage_pass_name(pass); pass++)
        passes |= 1U << pass;
    dunnage_graph *graph = NULL;
    dunnage_tensor *x = NULL;
    dunnage_status status = dunnage_graph_create(
        dunnage_queue_device(watch->queue),
        DUNNAGE_OPTIONS(dunnage_graph_options, .disabled_passes = passes), &graph);
    status =
        status ? status : dunnage_graph_add_input(graph, "x", DUNNAGE_INT32, DUNNAGE_LIST(1), &x);
    for (int i = 0; i < kernels && !status; i++) {
        dunnage_tensor *next = NULL;
        status = dunnage_op_unary(dunnage_graph_queue(graph), DUNNAGE_NEGATE, x, NULL, &next);
        dunnage_tensor_release(x);
        x = next;
    }
    status = status ? status : dunnage_graph_add_output(graph, "y", x);
    dunnage_tensor_release(x);
    return time_graph(watch, act, graph, status);
}

void doctor_measure_speeds(stopwatch *watch, const uint8_t *noise, doctor_results *results)
{
    dunnage_speeds *speeds = &results->speeds;
    speeds->struct_size = sizeof *speeds;
    speeds->memory_bytes_per_second = results->types[results->choices.device.type].kernel_copy;
    speeds->bus_bytes_per_second = results->sizes[results->size_count - 1].host_to_device;
    speeds->copy_bytes_per_second = results->sizes[results->size_count - 1].write;
    speeds->kernel_seconds = time_chain(watch, run_program, CHAIN_KERNELS) / CHAIN_KERNELS;
    speeds->wait_seconds = time_chain(watch, await_program, 1);
    speeds->float32_flops = product_flops(watch, noise, results->bytes, DUNNAGE_FLOAT32);
    speeds->float16_flops = product_flops(watch, noise, results->bytes, DUNNAGE_FLOAT16);
}
