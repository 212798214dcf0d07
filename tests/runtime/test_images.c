#include "support/bytes.h"

#include <stdlib.h>

static const uint32_t resample_code[] =
#include "resample.inc"
    ;

static void need_images(const test_device *on)
{
    if (table_of(on).kind != DUNNAGE_DEVICE_CPU)
        return;
    dunnage_image *image;
    assert_fails(dunnage_image_create(on->device, DUNNAGE_UINT8, 1, 1, 1, NULL, &image),
                 DUNNAGE_UNSUPPORTED, "only a Vulkan device");
    skip();
}

static void carry_through_an_image(const test_device *on, dunnage_dtype dtype, int channels)
{
    enum { HEIGHT = 3, WIDTH = 5 };
    dunnage_image *image;
    dunnage_tensor *source, *result, *turned;
    assert_ok(dunnage_image_create(on->device, dtype, HEIGHT, WIDTH, channels, NULL, &image));
    assert_ok(dunnage_tensor_create(on->device, dtype, DUNNAGE_LIST(HEIGHT, WIDTH, channels), NULL,
                                    &source));
    assert_ok(dunnage_tensor_create(on->device, dtype, DUNNAGE_LIST(channels, WIDTH, HEIGHT), NULL,
                                    &result));
    assert_ok(dunnage_tensor_permute(result, DUNNAGE_LIST(2, 1, 0), &turned));
    const size_t size = dunnage_tensor_byte_count(source);
    uint8_t *bytes = noise((int64_t)size, 1), seen[HEIGHT * WIDTH * 16] = {1};

    assert_ok(dunnage_image_copy_to_tensor(on->queue, image, source));
    assert_ok(dunnage_tensor_read(on->queue, source, seen, size));
    assert_memory_equal(seen, (uint8_t[sizeof seen]){0}, size);

    assert_ok(dunnage_tensor_write(on->queue, source, bytes, size));
    assert_ok(dunnage_image_copy_from_tensor(on->queue, image, source));
    assert_ok(dunnage_image_copy_to_tensor(on->queue, image, turned));
    assert_ok(dunnage_op_fill(on->queue, source, dunnage_integer(0)));
    assert_ok(dunnage_image_copy_from_tensor(on->queue, image, turned));
    assert_ok(dunnage_image_copy_to_tensor(on->queue, image, source));
    assert_fails(dunnage_image_copy_from_tensor(on->queue, image, result), DUNNAGE_INVALID_ARGUMENT,
                 "[3, 5, ");
    dunnage_image_release(image);
    assert_ok(dunnage_tensor_read(on->queue, source, seen, size));
    assert_memory_equal(seen, bytes, size);
    free(bytes);
    RELEASE(source, result, turned);
}

static void every_format_carries_any_view_there_and_back(void **state)
{
    need_images(*state);
    for (int channels = 1; channels <= 4; channels += 3) {
        carry_through_an_image(*state, DUNNAGE_UINT8, channels);
        carry_through_an_image(*state, DUNNAGE_FLOAT16, channels);
        carry_through_an_image(*state, DUNNAGE_FLOAT32, channels);
    }
}

static void a_recorded_kernel_samples_and_stores(void **state)
{
    const test_device *on = *state;
    need_images(on);
    const dunnage_parameter parameters[] = {
        {sizeof(dunnage_parameter), DUNNAGE_ACCESS_READ, DUNNAGE_AS_SAMPLED_IMAGE, .binding = 0},
        {sizeof(dunnage_parameter), DUNNAGE_ACCESS_DISCARD, DUNNAGE_AS_STORAGE_IMAGE,
         .binding = 1}};
    dunnage_kernel *kernel;
    dunnage_image *images[2];
    dunnage_tensor *small, *large;
    dunnage_recording *recording;
    assert_ok(dunnage_kernel_create(on->device,
                                    DUNNAGE_OPTIONS(dunnage_kernel_options, .spirv = resample_code,
                                                    .spirv_size = sizeof resample_code,
                                                    .parameter_count = 2, .parameters = parameters),
                                    &kernel));
    assert_ok(dunnage_image_create(on->device, DUNNAGE_UINT8, 1, 2, 1,
                                   DUNNAGE_OPTIONS(dunnage_image_options, .linear = true),
                                   &images[0]));
    assert_ok(dunnage_image_create(on->device, DUNNAGE_FLOAT32, 1, 4, 4, NULL, &images[1]));
    assert_ok(dunnage_tensor_create(on->device, DUNNAGE_UINT8, DUNNAGE_LIST(1, 2), NULL, &small));
    assert_ok(
        dunnage_tensor_create(on->device, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 4, 4), NULL, &large));

    assert_ok(dunnage_recording_create(on->device, &recording));
    dunnage_queue *queue = dunnage_recording_queue(recording);
    assert_ok(dunnage_image_copy_from_tensor(queue, images[0], small));
    assert_ok(dunnage_kernel_launch(
        queue, kernel, DUNNAGE_LIST(4, 1),
        DUNNAGE_OPTIONS(dunnage_launch_options, .image_count = 2, .images = images)));
    assert_ok(dunnage_image_copy_to_tensor(queue, images[1], large));
    assert_ok(dunnage_recording_finish(recording));
    dunnage_kernel_release(kernel);
    dunnage_image_release(images[0]);
    dunnage_image_release(images[1]);

    static const float blend[] = {0, 0.25F, 0.75F, 1};
    for (int rising = 0; rising < 2; rising++) {
        float texels[4][4];
        assert_ok(dunnage_tensor_write(on->queue, small,
                                       (uint8_t[]){rising ? 0 : 255, rising ? 255 : 0}, 2));
        assert_ok(dunnage_recording_replay(on->queue, recording));
        assert_ok(dunnage_tensor_read(on->queue, large, texels, sizeof texels));
        for (int x = 0; x < 4; x++) {
            assert_float_equal(texels[x][0], blend[rising ? x : 3 - x], 0.01);
            assert_float_equal(texels[x][3], 1, 0);
        }
    }
    dunnage_recording_release(recording);
    RELEASE(small, large);
}

static void bad_images_are_refused(void **state)
{
    const test_device *on = *state;
    need_images(on);
    dunnage_image *image;
    assert_fails(dunnage_image_create(on->device, DUNNAGE_INT32, 1, 1, 1, NULL, &image),
                 DUNNAGE_INVALID_ARGUMENT, "dtype is int32");
    assert_fails(dunnage_image_create(on->device, DUNNAGE_UINT8, 1, 1, 3, NULL, &image),
                 DUNNAGE_INVALID_ARGUMENT, "channels is 3");
    assert_fails(dunnage_image_create(on->device, DUNNAGE_UINT8, 0, 1, 1, NULL, &image),
                 DUNNAGE_INVALID_ARGUMENT, "0 × 1");
    assert_fails(dunnage_image_create(on->device, DUNNAGE_UINT8, 1, 1 << 30, 1, NULL, &image),
                 DUNNAGE_UNSUPPORTED, "the device's limit");

    dunnage_graph *graph;
    assert_ok(dunnage_image_create(on->device, DUNNAGE_UINT8, 1, 1, 1, NULL, &image));
    assert_ok(dunnage_graph_create(on->device, NULL, &graph));
    assert_fails(dunnage_image_copy_to_tensor(dunnage_graph_queue(graph), image, NULL),
                 DUNNAGE_UNSUPPORTED, "a graph takes no images");
    dunnage_graph_release(graph);
    dunnage_image_release(image);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_format_carries_any_view_there_and_back),
        cmocka_unit_test(a_recorded_kernel_samples_and_stores),
        cmocka_unit_test(bad_images_are_refused),
    };
    return RUN_ON_DEVICES(tests);
}
