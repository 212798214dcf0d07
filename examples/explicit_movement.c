/* Explicit data movement: the program says when bytes cross to the device and back. */
#include "check.h"

int main(int argc, char **argv)
{
    dunnage_queue *queue = open_queue(argc, argv, false);
    int32_t values[4] = {1, 2, 3, 4};
    dunnage_tensor *x;
    check(dunnage_tensor_create(dunnage_queue_device(queue), DUNNAGE_INT32, DUNNAGE_LIST(4), NULL,
                                &x));

    check(dunnage_tensor_write(queue, x, values, sizeof values));
    check(dunnage_op_binary(queue, DUNNAGE_MULTIPLY, x, x, &x));
    check(dunnage_tensor_read(queue, x, values, sizeof values)); /* The only call that waits. */

    printf("%d %d %d %d\n", values[0], values[1], values[2], values[3]);
    dunnage_tensor_release(x);
    dunnage_queue_release(queue);
    return values[3] != 16;
}
