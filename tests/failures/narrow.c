#include "failures/engine.h"

enum { SIZE = 8 };

dunnage_status run_narrow(const test_device *on)
{
    static const float weights[SIZE * SIZE] = {1};
    const int64_t shape[] = {SIZE, SIZE};
    dunnage_graph *graph = NULL;
    dunnage_program *program = NULL;
    dunnage_tensor *x = NULL, *w = NULL, *hidden = NULL, *y = NULL, *direct = NULL;
    dunnage_status status = dunnage_graph_create(
        on->device,
        DUNNAGE_OPTIONS(dunnage_graph_options, .precision = DUNNAGE_FLOAT16, .check_finite = true),
        &graph);
    AND(dunnage_graph_add_input(graph, "x", DUNNAGE_FLOAT32, 2, shape, &x));
    AND(dunnage_graph_add_constant(graph, DUNNAGE_FLOAT32, 2, shape, weights, &w));
    AND(dunnage_op_matmul(dunnage_graph_queue(graph), x, w, &hidden));
    AND(dunnage_op_matmul(dunnage_graph_queue(graph), hidden, w, &y));
    AND(dunnage_graph_add_output(graph, "y", y));
    AND(dunnage_graph_compile(graph, &program));
    AND(dunnage_tensor_write(on->queue, dunnage_program_input(program, 0), weights,
                             sizeof weights));
    AND(dunnage_program_run(on->queue, program));
    AND(dunnage_op_matmul_with(
        on->queue, dunnage_program_output(program, 0), dunnage_program_output(program, 0),
        DUNNAGE_OPTIONS(dunnage_matmul_options, .precision = DUNNAGE_BFLOAT16), &direct));

    dunnage_tensor *const tensors[] = {x, w, hidden, y, direct};
    for (size_t i = 0; i < sizeof tensors / sizeof(dunnage_tensor *); i++)
        dunnage_tensor_release(tensors[i]);
    dunnage_program_release(program);
    dunnage_graph_release(graph);
    return status;
}
