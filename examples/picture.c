/* Opens a device, uploads a picture, makes it NCHW float and reads it back. */
#include <dunnage/dunnage.h>

#include <stdio.h>

int main(int argc, char **argv)
{
    const uint8_t pixels[2][2][3] = {{{255, 0, 0}, {0, 255, 0}}, {{0, 0, 255}, {10, 20, 30}}};
    float planes[3][4];
    dunnage_device *device = NULL;
    dunnage_queue *queue = NULL;
    dunnage_tensor *bytes = NULL, *turned = NULL, *floats = NULL;

    const bool failed =
        dunnage_device_open(argc > 1 ? argv[1] : "auto", NULL, &device) ||
        dunnage_queue_create(device, NULL, &queue) ||
        dunnage_tensor_create(device, DUNNAGE_UINT8, DUNNAGE_LIST(1, 2, 2, 3), NULL, &bytes) ||
        dunnage_tensor_create(device, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 3, 2, 2), NULL, &floats) ||
        dunnage_tensor_write(queue, bytes, pixels, sizeof pixels) ||
        dunnage_tensor_permute(bytes, DUNNAGE_LIST(0, 3, 1, 2), &turned) || /* Moves nothing. */
        dunnage_op_cast(queue, turned, DUNNAGE_FLOAT32, NULL, &floats) ||   /* One pass. */
        dunnage_tensor_read(queue, floats, planes, sizeof planes);

    if (failed)
        fprintf(stderr, "picture: %s\n", dunnage_error_message());
    for (int c = 0; !failed && c < 3; c++)
        printf("%c: %3g %3g %3g %3g\n", "RGB"[c], planes[c][0], planes[c][1], planes[c][2],
               planes[c][3]);

    dunnage_tensor_release(floats);
    dunnage_tensor_release(turned);
    dunnage_tensor_release(bytes);
    dunnage_queue_release(queue);
    dunnage_device_release(device);
    return failed;
}
