/* Implicit data movement: the program says what it accesses, and only what is stale moves. */
#include "check.h"

int main(int argc, char **argv)
{
    dunnage_queue *queue = open_queue(argc, argv, true);
    int32_t grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
    dunnage_buffer *buffer;
    check(dunnage_buffer_create(
        dunnage_queue_device(queue), sizeof(int32_t), DUNNAGE_LIST(2, 3),
        DUNNAGE_OPTIONS(dunnage_buffer_options, .dtype = DUNNAGE_INT32, .array = grid), &buffer));

    /* The device squares the second row, so only that row is uploaded. */
    const int64_t second_row[] = {1, 0};
    dunnage_tensor *row;
    check(dunnage_buffer_view(buffer, second_row, NULL, &row));
    check(dunnage_op_binary(queue, DUNNAGE_MULTIPLY, row, row, &row));

    /* The host waits for just that, and changes one element. */
    dunnage_accessor *accessor;
    check(dunnage_buffer_access(buffer, second_row, (const int64_t[]){1, 1},
                                DUNNAGE_ACCESS_READ_WRITE, &accessor));
    *(int32_t *)dunnage_accessor_view(accessor)->data += 100;
    dunnage_accessor_release(accessor);

    check(dunnage_buffer_finish(buffer)); /* Writes back to `grid`. */
    printf("%d %d %d\n", grid[1][0], grid[1][1], grid[1][2]);
    dunnage_tensor_release(row);
    dunnage_buffer_release(buffer);
    dunnage_queue_release(queue);
    return grid[1][0] != 116 || grid[1][2] != 36;
}
