#include "explain.h"

#include <inttypes.h>
#include <stdarg.h>

void explain_because(explain_call *call, const char *format, ...)
{
    if (call->failed)
        return;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(call->reason, sizeof call->reason, format, arguments);
    va_end(arguments);
}

bool explain_try(explain_call *call, dunnage_status status)
{
    if (status)
        EXPLAIN_FAIL(call, "%s", dunnage_error_message());
    return !call->failed;
}

void explain_take(explain_call *call, dunnage_status status)
{
    if (!explain_try(call, status))
        return;
    dunnage_tensor_release(call->x);
    call->x = call->made;
    call->made = NULL;
}

int explain_axis(explain_call *call, int64_t axis)
{
    const int rank = dunnage_tensor_rank(call->x);
    if (axis < -rank || axis >= rank)
        EXPLAIN_FAIL(call, "axis %" PRId64 " is out of range for rank %d", axis, rank);
    return call->failed ? 0 : (int)(axis < 0 ? axis + rank : axis);
}
