/* Loans. A queue's capsule counts them in its context, under the interpreter's lock. */
#include "native.h"

static intptr_t count_loans(PyObject *queue, intptr_t change)
{
    const intptr_t count = (intptr_t)PyCapsule_GetContext(queue) + change;
    PyCapsule_SetContext(queue, (void *)count); // NOLINT(performance-no-int-to-ptr)
    return count;
}

loan begin_loan(PyObject *queue, PyObject *owner)
{
    if (queue != Py_None)
        count_loans(queue, 1);
    return (loan){Py_NewRef(queue), Py_NewRef(owner)};
}

void end_loan(const loan *ending)
{
    /* A borrower may outlive the interpreter. The process is then about to end. */
    if (!Py_IsInitialized())
        return;
    const PyGILState_STATE state = PyGILState_Ensure();
    if (ending->queue != Py_None)
        count_loans(ending->queue, -1);
    Py_DECREF(ending->owner);
    Py_DECREF(ending->queue);
    PyGILState_Release(state);
}

int to_work_queue(PyObject *object, void *queue)
{
    work_queue *found = queue;
    if (!to_queue(object, &found->handle))
        return 0;
    found->has_loans = count_loans(object, 0) > 0;
    return 1;
}

dunnage_status resume_work(PyThreadState *thread, work_queue queue, dunnage_status status)
{
    /* The work is enqueued and its result made, so a failed wait is left for the next to report. */
    if (!status && queue.has_loans)
        dunnage_queue_finish(queue.handle);
    return resume(thread, status);
}
