/* The three hazards, found through views with no barrier or event in sight.
 *
 * usage: hazards [DEVICE [GRAPH.dot]] */
#include "check.h"

int main(int argc, char **argv)
{
    dunnage_queue *queue = open_queue(argc, argv, true);
    dunnage_device *device = dunnage_queue_device(queue);
    dunnage_tensor *x, *low, *middle, *high, *copy = NULL;
    check(dunnage_tensor_create(device, DUNNAGE_INT32, DUNNAGE_LIST(4), NULL, &x));
    check(dunnage_tensor_slice(x, 0, 0, 2, 1, &low));
    check(dunnage_tensor_slice(x, 0, 1, 3, 1, &middle));
    check(dunnage_tensor_slice(x, 0, 2, 4, 1, &high));

    dunnage_trace *trace;
    check(dunnage_trace_begin(device));
    check(dunnage_op_fill(queue, low, dunnage_integer(1)));
    check(dunnage_op_fill(queue, high, dunnage_integer(2))); /* Other bytes: not ordered. */
    check(dunnage_op_copy(queue, middle, &copy));            /* Read after write, of both. */
    check(dunnage_op_fill(queue, low, dunnage_integer(3))); /* Write after read, and after write. */
    check(dunnage_trace_end(device, &trace));
    if (argc > 2)
        check(dunnage_trace_write_dot(trace, argv[2]));

    int32_t seen[2];
    check(dunnage_tensor_read(queue, copy, seen, sizeof seen));
    printf("the copy saw %d %d\n", seen[0], seen[1]);

    dunnage_trace_release(trace);
    dunnage_tensor *tensors[] = {x, low, middle, high, copy};
    for (int i = 0; i < 5; i++)
        dunnage_tensor_release(tensors[i]);
    dunnage_queue_release(queue);
    return seen[0] != 1 || seen[1] != 2;
}
