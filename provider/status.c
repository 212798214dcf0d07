#include "provider.h"

#include <stdarg.h>
#include <stdio.h>

const OrtApi *ort;
const OrtEpApi *ort_ep;
long ort_release;

OrtStatus *ep_fail(OrtErrorCode code, const char *format, ...)
{
    char message[2048] = "dunnage: ";
    const size_t start = strlen(message);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message + start, sizeof message - start, format, arguments);
    va_end(arguments);
    return ort->CreateStatus(code, message);
}

/* Never ORT_EP_FAIL: Python answers that by moving the session to the CPU for good. */
OrtStatus *ep_translate(dunnage_status status)
{
    OrtErrorCode code = ORT_FAIL;
    if (status == DUNNAGE_INVALID_ARGUMENT || status == DUNNAGE_OUT_OF_RANGE)
        code = ORT_INVALID_ARGUMENT;
    else if (status == DUNNAGE_UNSUPPORTED)
        code = ORT_NOT_IMPLEMENTED;
    return ep_fail(code, "%s", dunnage_error_message());
}
