/* A kernel of one's own, which scales a column of a matrix in place: kernel.comp on Vulkan, and a C
 * function on the CPU. */
#include "check.h"

static const uint32_t spirv[] =
#include "kernel.inc"
    ;

enum { GROUP = 64 };

static void scale_on_cpu(const dunnage_invocation *call)
{
    const dunnage_host_view *x = &call->views[0];
    const int64_t first = (int64_t)call->group[0] * GROUP;
    for (int64_t i = first; i < first + GROUP && i < x->shape[0]; i++)
        ((float *)x->data)[i * x->strides[0]] *= *(const float *)call->constants;
}

int main(int argc, char **argv)
{
    dunnage_queue *queue = open_queue(argc, argv, false);
    dunnage_device *device = dunnage_queue_device(queue);
    const dunnage_parameter x = {sizeof x, DUNNAGE_ACCESS_READ_WRITE, DUNNAGE_AS_VIEW, .offset = 8};
    dunnage_kernel *scale;
    check(dunnage_kernel_create(device,
                                DUNNAGE_OPTIONS(dunnage_kernel_options, .name = "scale",
                                                .spirv = spirv, .spirv_size = sizeof spirv,
                                                .function = scale_on_cpu, .parameter_count = 1,
                                                .parameters = &x),
                                &scale));

    float values[2][2] = {{1, 2}, {3, 4}};
    const float factor = 10;
    dunnage_tensor *matrix, *column;
    check(dunnage_tensor_create(device, DUNNAGE_FLOAT32, DUNNAGE_LIST(2, 2), NULL, &matrix));
    check(dunnage_tensor_select(matrix, 1, 1, &column));

    /* Each of these waits for the one before, because their bytes meet. */
    check(dunnage_tensor_write(queue, matrix, values, sizeof values));
    check(dunnage_kernel_launch(queue, scale, DUNNAGE_LIST(1),
                                DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 1,
                                                .tensors = &column, .constants = &factor,
                                                .constants_size = sizeof factor)));
    check(dunnage_tensor_read(queue, matrix, values, sizeof values));

    printf("%g %g\n%g %g\n", values[0][0], values[0][1], values[1][0], values[1][1]);
    dunnage_tensor_release(column);
    dunnage_tensor_release(matrix);
    dunnage_kernel_release(scale);
    dunnage_queue_release(queue);
    return values[1][0] != 3 || values[1][1] != 40;
}
