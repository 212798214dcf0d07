#include "session.h"

#include "allocator.h"
#include "part.h"
#include "partition.h"
#include "run.h"

#include <ctype.h>
#include <errno.h>

/* In front of the provider's options among a session's entries. */
#define OPTION_PREFIX "ep.dunnageexecutionprovider."

typedef struct ep_session {
    OrtEp calls;
    const OrtLogger *logger;
    const OrtMemoryInfo *memory;
    ep_device *device;
    ep_part_options options;
} ep_session;

/* ---- Options ---- */

static OrtStatus *parse_budget(const char *text, uint64_t *budget)
{
    char *end;
    errno = 0;
    *budget = strtoull(text, &end, 10);
    if (!isdigit((unsigned char)*text) || *end || errno)
        return ep_fail(ORT_INVALID_ARGUMENT, "memory_budget is '%s'; expected a number of bytes",
                       text);
    return NULL;
}

static OrtStatus *parse_precision(const char *text, dunnage_dtype *precision)
{
    static const dunnage_dtype choices[] = {DUNNAGE_FLOAT16, DUNNAGE_BFLOAT16, DUNNAGE_FLOAT32};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        if (strcmp(text, dunnage_dtype_name(choices[i])) == 0) {
            *precision = choices[i];
            return NULL;
        }
    }
    return ep_fail(ORT_INVALID_ARGUMENT, "precision is '%s'; expected float16, bfloat16 or float32",
                   text);
}

static OrtStatus *apply_options(ep_session *session, const OrtKeyValuePairs *entries)
{
    const char *const *keys, *const *values, *device = "auto";
    uint64_t budget = 0;
    size_t count;
    ort->GetKeyValuePairs(entries, &keys, &values, &count);
    for (size_t i = 0; i < count; i++) {
        if (strncmp(keys[i], OPTION_PREFIX, strlen(OPTION_PREFIX)) != 0)
            continue;
        const char *name = keys[i] + strlen(OPTION_PREFIX);
        if (strcmp(name, "device") == 0)
            device = values[i];
        else if (strcmp(name, "memory_budget") == 0)
            EP_TRY(parse_budget(values[i], &budget));
        else if (strcmp(name, "precision") == 0)
            EP_TRY(parse_precision(values[i], &session->options.precision));
        else
            return ep_fail(ORT_INVALID_ARGUMENT,
                           "there is no option '%s'; expected device, memory_budget or precision",
                           name);
    }
    return ep_device_open(device, budget, &session->device);
}

/* ---- What ONNX Runtime calls ---- */

static const char *get_name(const OrtEp *calls)
{
    (void)calls;
    return EP_NAME;
}

static OrtStatus *get_capability(OrtEp *calls, const OrtGraph *graph, OrtEpGraphSupportInfo *parts)
{
    ep_session *session = (ep_session *)calls;
    return ep_partition(session->device->handle, session->logger, graph, parts,
                        &session->options.open_extents);
}

static void release_parts(OrtEp *calls, OrtNodeComputeInfo **parts, size_t count)
{
    (void)calls;
    for (size_t i = 0; i < count; i++) {
        ep_part_release(parts[i]);
        parts[i] = NULL;
    }
}

static OrtStatus *compile(OrtEp *calls, const OrtGraph **graphs, const OrtNode **fused,
                          size_t count, OrtNodeComputeInfo **parts, OrtNode **context_nodes)
{
    (void)context_nodes;
    ep_session *session = (ep_session *)calls;
    for (size_t i = 0; i < count; i++) {
        OrtStatus *status =
            ep_part_create(session->device, session->options, graphs[i], fused[i], &parts[i]);
        if (status) {
            release_parts(calls, parts, i);
            return status;
        }
        session->options.seed += UINT64_C(1) << 32; /* Its runner counts up from there. */
    }
    return NULL;
}

static OrtStatus *create_allocator(OrtEp *calls, const OrtMemoryInfo *info,
                                   OrtAllocator **allocator)
{
    (void)info;
    const ep_session *session = (ep_session *)calls;
    return ep_allocator_create(session->memory, session->device, allocator);
}

static OrtStatus *begin_run(OrtEp *calls, const OrtRunOptions *options)
{
    (void)calls, (void)options;
    ep_run_begin();
    return NULL;
}

static OrtStatus *end_run(OrtEp *calls, const OrtRunOptions *options, bool wait)
{
    (void)calls, (void)options;
    return ep_run_end(wait);
}

OrtStatus *ep_session_create(const OrtSessionOptions *options, const OrtLogger *logger,
                             const OrtMemoryInfo *memory, OrtEp **result)
{
    ep_session *session = malloc(sizeof *session);
    if (!session)
        return ep_fail_memory();
    *session = (ep_session){
        .calls = {.ort_version_supported = EP_API_VERSION,
                  .GetName = get_name,
                  .GetCapability = get_capability,
                  .Compile = compile,
                  .ReleaseNodeComputeInfos = release_parts,
                  .OnRunStart = begin_run,
                  .OnRunEnd = end_run,
                  .CreateAllocator = create_allocator},
        .logger = logger,
        .memory = memory,
    };
    OrtKeyValuePairs *entries = NULL;
    OrtStatus *status = ort->GetSessionOptionsConfigEntries(options, &entries);
    if (!status)
        status = apply_options(session, entries);
    ort->ReleaseKeyValuePairs(entries);
    if (status)
        free(session);
    else
        *result = &session->calls;
    return status;
}

void ep_session_release(OrtEp *calls)
{
    ep_device_release(((ep_session *)calls)->device);
    free(calls);
}
