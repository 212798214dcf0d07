#include "failures/engine.h"

#include "support/bytes.h"

static const uint32_t code[] =
#include "increment.inc"
    ;

typedef struct engine {
    dunnage_kernel *kernel;
    dunnage_buffer *buffer;
    dunnage_tensor *view, *host;
    dunnage_image *image;
    dunnage_recording *recording;
    dunnage_event *event;
    dunnage_accessor *accessor;
} engine;

static void increment(const dunnage_invocation *call)
{
    ++*(float *)call->views[0].data;
}

static dunnage_status triple(void *context, const dunnage_host_view *views)
{
    (void)context;
    *(float *)views[0].data *= 3;
    return DUNNAGE_OK;
}

static dunnage_status create_parts(const test_device *on, void *array, engine *e)
{
    const dunnage_parameter x = {sizeof x, DUNNAGE_ACCESS_READ_WRITE, DUNNAGE_AS_STORAGE_BUFFER,
                                 .binding = 0};
    dunnage_status status = dunnage_kernel_create(
        on->device,
        DUNNAGE_OPTIONS(dunnage_kernel_options, .spirv = code, .spirv_size = sizeof code,
                        .function = increment, .parameter_count = 1, .parameters = &x),
        &e->kernel);
    AND(dunnage_buffer_create(
        on->device, sizeof(float), DUNNAGE_LIST(1, 1),
        DUNNAGE_OPTIONS(dunnage_buffer_options, .dtype = DUNNAGE_FLOAT32, .array = array),
        &e->buffer));
    AND(dunnage_buffer_view(e->buffer, NULL, NULL, &e->view));
    AND(dunnage_tensor_create(
        on->device, DUNNAGE_FLOAT32, DUNNAGE_LIST(1, 1),
        DUNNAGE_OPTIONS(dunnage_tensor_options, .memory = DUNNAGE_MEMORY_HOST), &e->host));
    if (table_of(on).kind != DUNNAGE_DEVICE_CPU)
        AND(dunnage_image_create(on->device, DUNNAGE_FLOAT32, 1, 1, 1, NULL, &e->image));
    AND(dunnage_recording_create(on->device, &e->recording));
    dunnage_queue *queue = dunnage_recording_queue(e->recording);
    AND(dunnage_kernel_launch(
        queue, e->kernel, DUNNAGE_LIST(1),
        DUNNAGE_OPTIONS(dunnage_launch_options, .tensor_count = 1, .tensors = &e->view)));
    if (e->image) {
        AND(dunnage_image_copy_from_tensor(queue, e->image, e->view));
        AND(dunnage_image_copy_to_tensor(queue, e->image, e->view));
    }
    return AND(dunnage_recording_finish(e->recording));
}

static dunnage_status run(const test_device *on, engine *e)
{
    dunnage_status status =
        dunnage_buffer_access(e->buffer, NULL, NULL, DUNNAGE_ACCESS_READ_WRITE, &e->accessor);
    AND(dunnage_recording_replay(on->queue, e->recording));
    AND(dunnage_queue_transfer(on->queue, e->view, e->host));
    AND(dunnage_queue_run_task(
        on->queue, triple, NULL,
        DUNNAGE_OPTIONS(dunnage_task_options, .tensor_count = 1, .tensors = &e->host,
                        .modes = &(dunnage_access_mode){DUNNAGE_ACCESS_READ_WRITE})));
    if (e->accessor)
        *(float *)dunnage_accessor_view(e->accessor)->data += 10;
    dunnage_accessor_release(e->accessor);
    AND(dunnage_queue_timestamp(on->queue, &e->event));
    AND(dunnage_queue_depend_on(on->queue, 1, &e->event));
    AND(dunnage_queue_transfer(on->queue, e->host, e->view));
    AND(dunnage_event_get_times(e->event, NULL, NULL));

    AND(dunnage_trace_begin(on->device));
    if (!status) {
        status = dunnage_recording_replay(on->queue, e->recording);
        const dunnage_status ended = dunnage_trace_end(on->device, NULL);
        AND(ended);
    }
    return AND(dunnage_buffer_finish(e->buffer));
}

dunnage_status act_as_an_engine(const test_device *on)
{
    float value = 1;
    engine e = {0};
    dunnage_status status = create_parts(on, &value, &e);
    AND(run(on, &e));
    assert_true(value == (status ? 1 : (1 + 10 + 1) * 3 + 1));
    dunnage_event_release(e.event);
    dunnage_recording_release(e.recording);
    dunnage_image_release(e.image);
    dunnage_tensor_release(e.host);
    dunnage_tensor_release(e.view);
    dunnage_buffer_release(e.buffer);
    dunnage_kernel_release(e.kernel);
    return status;
}
