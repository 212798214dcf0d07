#include "commands.h"
#include "device.h"
#include "inspect.h"

#include <stdlib.h>
#include <string.h>

typedef struct inspect_request {
    const char *path;
    cli_device_choice device;
    bool load, json;
} inspect_request;

static dunnage_status show_progress(void *loaded, uint64_t done, uint64_t total)
{
    enum { MEGABYTE = 1000000 };
    *(uint64_t *)loaded = done;
    cli_show_progress(done / MEGABYTE, total / MEGABYTE, " MB");
    return DUNNAGE_OK;
}

static int load_onto(const dunnage_weights *weights, dunnage_device *device, json_t *report)
{
    const size_t count = dunnage_weights_tensor_count(weights);
    dunnage_tensor **tensors = cli_allocate((count + 1) * sizeof(dunnage_tensor *));
    dunnage_device_info info = {.struct_size = sizeof info};
    uint64_t loaded = 0;
    const uint64_t start = dn_clock_now();
    const bool failed =
        dunnage_device_describe(device, &info) ||
        dunnage_weights_load_all(
            weights, device, DUNNAGE_OPTIONS(dunnage_weights_load_options, show_progress, &loaded),
            tensors);
    json_object_update_new(report, cli_device_json(&info));
    json_object_update_new(report, json_pack("{sI sf}", "loaded_bytes", (json_int_t)loaded,
                                             "load_ms", (double)(dn_clock_now() - start) / 1e6));
    for (size_t i = 0; !failed && i < count; i++)
        dunnage_tensor_release(tensors[i]);
    free(tensors);
    return failed ? cli_fail_library() : CLI_SUCCESS;
}

static int load(const inspect_request *request, const dunnage_weights *weights, json_t *report)
{
    dunnage_device *device = NULL;
    int status = cli_open_device(&cli_inspect, &request->device, &device);
    if (!status)
        status = load_onto(weights, device, report);
    if (!status)
        status = cli_check_memory(&request->device, device);
    dunnage_device_release(device);
    return status;
}

/* With `piped` NULL, from the path. */
static int report_weights(const inspect_request *request, const dn_bytes *piped, json_t **report)
{
    dunnage_weights *weights;
    if (piped ? dn_weights_parse(*piped, &weights) : dunnage_weights_open(request->path, &weights))
        return piped ? cli_fail("%s: %s", request->path, dunnage_error_message())
                     : cli_fail_library();
    *report = inspect_weights(weights);
    const int status = request->load ? load(request, weights, *report) : CLI_SUCCESS;
    dunnage_weights_release(weights);
    return status;
}

static int report_model(const char *path, dn_bytes content, json_t **report)
{
    return inspect_model(content, report) ? cli_fail("%s: %s", path, dunnage_error_message())
                                          : CLI_SUCCESS;
}

static int report_array(const char *path, dn_bytes content, json_t **report)
{
    dn_ndarray array;
    if (dn_npy_decode(content, &array))
        return cli_fail("%s: %s", path, dunnage_error_message());
    *report = inspect_array(dn_path_name(path), &array);
    dn_ndarray_free(&array);
    return CLI_SUCCESS;
}

static int report_file(const inspect_request *request, const dn_file *file, json_t **report)
{
    const dn_bytes content = {file->data, file->size};
    const dn_file_kind kind = dn_file_identify(content);
    if (kind & (DN_FILE_WEIGHTS | DN_FILE_JSON))
        return report_weights(request, file->origin ? NULL : &content, report);
    if (dn_file_check_kind(content, DN_FILE_ONNX | DN_FILE_NPY, "weights or a model"))
        return cli_fail("%s: %s", request->path, dunnage_error_message());
    if (kind == DN_FILE_UNKNOWN && !cli_has_extension(request->path, ".onnx"))
        return cli_fail("%s: the file is not safetensors, GGUF, .npz, .npy or ONNX", request->path);
    if (request->load)
        return cli_fail_usage(&cli_inspect, "--load is only for safetensors, GGUF and .npz");
    return kind == DN_FILE_NPY ? report_array(request->path, content, report)
                               : report_model(request->path, content, report);
}

static int make_report(const inspect_request *request, json_t **report)
{
    if (dn_path_kind_of(request->path) == DN_PATH_FOLDER)
        return report_weights(request, NULL, report);
    dn_file file;
    if (dn_file_open(request->path, &file))
        return cli_fail_library();
    const int status = report_file(request, &file, report);
    dn_file_close(&file);
    return status;
}

static int run(int argc, char **argv)
{
    inspect_request request = {0};
    const cli_option options[] = {
        {"json", NULL, "Print the report as JSON, with all the metadata", .flag = &request.json},
        {"load", NULL, "Also load the weights onto a device, and time it", .flag = &request.load},
        CLI_DEVICE_OPTIONS(&request.device),
        {0},
    };
    cli_list paths;
    int status;
    if (!cli_parse(&cli_inspect, options, argc, argv, &paths, &status) ||
        (status = cli_check_device(&cli_inspect, &request.device)))
        return status;
    if (paths.count != 1)
        return cli_fail_usage(&cli_inspect, "expected one file or folder");
    request.path = paths.items[0];

    json_t *report = NULL;
    status = make_report(&request, &report);
    if (!status && request.json)
        status = cli_print_json(json_incref(report));
    else if (!status)
        inspect_print(report);
    json_decref(report);
    return status;
}

const cli_command cli_inspect = {
    .name = "inspect",
    .arguments = "FILE|FOLDER",
    .summary =
        "List the tensors and the metadata of weights or a model\n\n"
        "It takes safetensors (a file, a shard index or a folder), GGUF, .npz, .npy and ONNX.",
    .example = "dunnage inspect model.safetensors --json",
    .run = run,
};
