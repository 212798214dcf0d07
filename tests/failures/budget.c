#include "failures/engine.h"

enum { WIDTH = 32, LAYERS = 2, MOST_ROWS = 32, BUDGET = 8 << 10 };

static const float zeros[MOST_ROWS * WIDTH], weights[LAYERS][WIDTH * WIDTH];

static dunnage_status compile(const test_device *on, dunnage_workspace *workspace, int64_t rows,
                              dunnage_program **program)
{
    dunnage_graph *graph = NULL;
    dunnage_tensor *x = NULL;
    dunnage_status status = dunnage_graph_create(
        on->device,
        DUNNAGE_OPTIONS(dunnage_graph_options, .workspace = workspace, .memory_budget = BUDGET,
                        .spare_bytes = rows == 1 ? BUDGET / 4 : 0),
        &graph);
    AND(dunnage_graph_add_input(graph, "x", DUNNAGE_FLOAT32, DUNNAGE_LIST(rows, WIDTH), &x));
    for (size_t layer = 0; layer < LAYERS; layer++) {
        dunnage_tensor *w = NULL, *y = NULL;
        AND(dunnage_graph_add_lasting_constant(graph, DUNNAGE_FLOAT32, DUNNAGE_LIST(WIDTH, WIDTH),
                                               weights[layer], &w));
        AND(dunnage_op_matmul(dunnage_graph_queue(graph), x, w, &y));
        dunnage_tensor_release(w);
        dunnage_tensor_release(x);
        x = y;
    }
    AND(dunnage_graph_add_output(graph, "y", x));
    AND(dunnage_graph_compile(graph, program));
    dunnage_tensor_release(x);
    dunnage_graph_release(graph);
    return status;
}

dunnage_status run_under_a_budget(const test_device *on)
{
    dunnage_workspace *workspace = NULL;
    dunnage_program *small = NULL, *large = NULL;
    dunnage_status status = dunnage_workspace_create(on->device, &workspace);
    AND(compile(on, workspace, 1, &small));
    if (!status) {
        status = compile(on, workspace, MOST_ROWS, &large);
        /* The first outlives the other's failure, which is then the only one. */
        if (status)
            assert_ok(dunnage_program_run(on->queue, small));
    }
    AND(dunnage_tensor_write(on->queue, dunnage_program_input(large, 0), zeros, sizeof zeros));
    AND(dunnage_program_run(on->queue, large));
    AND(dunnage_program_run(on->queue, small));
    dunnage_program_release(small);
    dunnage_program_release(large);
    dunnage_workspace_release(workspace);
    return status;
}
