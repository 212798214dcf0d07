/* Runs the model that the tests made, on the CPU, and prints the version and the scores. */
#include <dunnage/dunnage.h>

#include <stdio.h>

int main(void)
{
    const float pixel[3] = {1, 4, 2};
    const dunnage_model_input image = {sizeof image, "image", DUNNAGE_FLOAT32,
                                       DUNNAGE_LIST(1, 3, 1, 1), .data = pixel};
    float scores[3];
    dunnage_device *device;
    dunnage_queue *queue;
    dunnage_model *model;
    dunnage_runner *runner;
    dunnage_program *program;
    if (dunnage_device_open("cpu", NULL, &device) || dunnage_queue_create(device, NULL, &queue) ||
        dunnage_model_open("model.onnx", NULL, &model) ||
        dunnage_runner_create(device, model, NULL, &runner) ||
        dunnage_runner_run(queue, runner, 1, &image, &program) ||
        dunnage_tensor_read(queue, dunnage_program_output(program, 0), scores, sizeof scores)) {
        fprintf(stderr, "%s\n", dunnage_error_message());
        return 1;
    }
    printf("%s: %g %g %g\n", dunnage_version(), scores[0], scores[1], scores[2]);
}
