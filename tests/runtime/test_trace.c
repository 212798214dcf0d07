#include "support/files.h"
#include "support/vectors.h"

#include <dunnage/tools.h>

#include <stdlib.h>
#include <string.h>

/* The caller frees it. */
static char *text_of(const dunnage_trace *trace,
                     dunnage_status (*write_to)(const dunnage_trace *trace, const char *path))
{
    char path[DN_PATH_BYTES];
    fresh_path(path);
    assert_ok(write_to(trace, path));
    dn_file file;
    assert_ok(dn_file_open(path, &file));
    char *text = strndup((const char *)file.data, file.size);
    dn_file_close(&file);
    remove_all(path);
    return text;
}

static void assert_contains(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("no %s in:\n%s", words, text);
}

static dunnage_status do_nothing(void *context, const dunnage_host_view *views)
{
    (void)context, (void)views;
    return DUNNAGE_OK;
}

static void edges_have_their_hazards_and_commands_their_times(void **state)
{
    const test_device *on = *state;
    dunnage_queue *queue = out_of_order_queue(on->device);
    dunnage_tensor *x = vector_from(queue, 16, 0), *y = vector_from(queue, 8, 0);
    dunnage_tensor *middle = vector_part(x, 4, 12);
    const uint64_t begun = dn_clock_now();
    assert_ok(dunnage_trace_begin(on->device));
    assert_fails(dunnage_trace_begin(on->device), DUNNAGE_INVALID_ARGUMENT, "already");
    vector_fill(queue, x, 0, 8, 1);
    assert_ok(dunnage_queue_finish(queue)); /* The edge is there even though this is long done. */
    vector_copy(queue, y, middle);
    vector_fill(queue, x, 7, 9, 2);
    dunnage_event *event = last_event(queue);
    assert_ok(dunnage_queue_depend_on(queue, 1, &event));
    assert_ok(dunnage_queue_run_task(
        queue, do_nothing, NULL, DUNNAGE_OPTIONS(dunnage_task_options, .name = "\"é\\\n\xff&")));
    assert_ok(dunnage_queue_finish(queue));
    dunnage_trace *trace;
    assert_ok(dunnage_trace_end(on->device, &trace));
    assert_fails(dunnage_trace_end(on->device, NULL), DUNNAGE_INVALID_ARGUMENT, "not being traced");

    dunnage_trace_command command = {.struct_size = sizeof command};
    static const char *const labels[] = {"fill", "move", "fill"};
    assert_int_equal(dunnage_trace_command_count(trace), 4);
    uint64_t previous_end = begun - 1000000000;
    for (size_t i = 0; i < 3; i++) {
        assert_ok(dunnage_trace_describe_command(trace, i, &command));
        assert_string_equal(command.label, labels[i]);
        assert_string_equal(command.lane, "compute");
        assert_in_range(command.start, previous_end, command.end);
        previous_end = command.end;
    }
    assert_true(previous_end < dn_clock_now() + 1000000000);
    assert_fails(dunnage_trace_describe_command(trace, 4, &command), DUNNAGE_OUT_OF_RANGE,
                 "index is 4");

    char *graph = text_of(trace, dunnage_trace_write_dot);
    assert_contains(graph, "n0 -> n2 [label=\"read after write\\n16 bytes at 0x");
    assert_contains(graph, "n2 -> n3 [label=\"write after read\\n8 bytes at 0x");
    assert_contains(graph, "n0 -> n3 [label=\"write after write\\n4 bytes at 0x");
    assert_contains(graph, "n3 -> n4 [style=dashed];\n  n4 -> n5 [style=dashed];\n}");
    assert_contains(graph, "n5 [label=\"\\\"é\\\\??&amp;\\nhost\"]");
    assert_null(strstr(graph, "n1 "));
    char *timeline = text_of(trace, dunnage_trace_write_timeline);
    assert_contains(timeline, "\"cat\":\"host\"");
    assert_contains(timeline, "\"name\":\"\\\"é\\\\??&\"}");
    assert_fails(dunnage_trace_write_dot(trace, "/no/such/folder/x"), DUNNAGE_IO_ERROR, "/no/such");

    free(graph);
    free(timeline);
    dunnage_trace_release(trace);
    dunnage_event_release(event);
    RELEASE(x, y, middle);
    dunnage_queue_release(queue);
}

static void a_replay_is_traced_command_by_command(void **state)
{
    const test_device *on = *state;
    dunnage_tensor *x = vector_from(on->queue, 2, 0);
    dunnage_recording *recording;
    assert_ok(dunnage_recording_create(on->device, &recording));
    vector_fill(dunnage_recording_queue(recording), x, 0, 2, 3);
    vector_fill(dunnage_recording_queue(recording), x, 1, 2, 4);
    assert_ok(dunnage_recording_finish(recording));

    dunnage_trace *trace;
    assert_ok(dunnage_trace_begin(on->device));
    assert_ok(dunnage_recording_replay(on->queue, recording));
    assert_ok(dunnage_trace_end(on->device, &trace));
    assert_int_equal(dunnage_trace_command_count(trace), 2);
    assert_vector(on->queue, x, 3, 4);
    dunnage_trace_release(trace);
    dunnage_recording_release(recording);
    RELEASE(x);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(edges_have_their_hazards_and_commands_their_times),
        cmocka_unit_test(a_replay_is_traced_command_by_command),
    };
    return RUN_ON_DEVICES(tests);
}
