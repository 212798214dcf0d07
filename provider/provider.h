/* DunnageExecutionProvider, a plugin for ONNX Runtime and a client of the public API.
 *
 * ONNX Runtime shows the provider a graph (graph.h). The provider picks the nodes that the library
 * can run (support.h) and groups them into parts (partition.h). It writes each part as an ONNX
 * model in memory (model.h), which an ordinary runner (runner.h) runs (part.h) on values that stay
 * on the device (memory.h). session.c and factory.c hand these to ONNX Runtime.
 *
 * Functions that can fail return an OrtStatus, which is NULL for success. */
#ifndef EP_PROVIDER_H
#define EP_PROVIDER_H

#include <dunnage/dunnage.h>

#include <onnxruntime_c_api.h>

#define EP_NAME "DunnageExecutionProvider"

enum {
    EP_API_VERSION = 24, /* The oldest that has all that is used here, whatever the headers'. */
    EP_VENDOR = 0xd06e,  /* Tells the provider's memory from other GPUs'. */
    EP_MAX_RANK = 12,
};

/* Set when the library is registered. */
extern const OrtApi *ort;
extern const OrtEpApi *ort_ep;
extern long ort_release; /* As 32 for 1.32. */

#define EP_TRY(call)                                                                               \
    do {                                                                                           \
        OrtStatus *const failure = (call);                                                         \
        if (failure)                                                                               \
            return failure;                                                                        \
    } while (0)

__attribute__((format(printf, 2, 3))) OrtStatus *ep_fail(OrtErrorCode code, const char *format,
                                                         ...);

/* With the message of the library's last failure on this thread. */
OrtStatus *ep_translate(dunnage_status status);

/* Tells the analyser, which sees one file at a time, that a failure is no success. */
static inline OrtStatus *ep_failure(OrtStatus *status)
{
    if (!status)
        __builtin_unreachable();
    return status;
}

static inline OrtStatus *ep_fail_memory(void)
{
    return ep_failure(ep_fail(ORT_FAIL, "out of memory"));
}

static inline OrtStatus *ep_check(dunnage_status status)
{
    return status ? ep_failure(ep_translate(status)) : NULL;
}

#endif
