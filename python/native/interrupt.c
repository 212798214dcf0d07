/* Ctrl-C during a long call. The library polls, and the poll runs Python's signal handlers. If one
 * raises, the call is given up, and the exception is kept until it can be raised. */
#include "native.h"

#include <dunnage/tools.h>

#include <unistd.h>

/* Taking the interpreter's lock can cost the 5 ms for which another thread may keep it. */
enum { POLL_NANOSECONDS = 20000000 };

/* Handlers run on the main thread alone, and so does all that touches these. */
static PyObject *kept_type, *kept_value, *kept_traceback;
static bool was_interrupted;

static bool on_main_thread(void)
{
    return gettid() == getpid();
}

bool raise_interruption(void)
{
    if (!on_main_thread() || !kept_type)
        return false;
    PyErr_Restore(kept_type, kept_value, kept_traceback);
    kept_type = kept_value = kept_traceback = NULL;
    return true;
}

/* For a call that cannot fail, or that succeeded although its wait was given up. */
static int raise_on_return(void *Py_UNUSED(context))
{
    return raise_interruption() ? -1 : 0;
}

static void run_signal_handlers(void)
{
    const PyGILState_STATE state = PyGILState_Ensure();
    /* A capsule's destructor waits with the lock, which other threads should get meanwhile. */
    if (state == PyGILState_LOCKED)
        PyEval_RestoreThread(PyEval_SaveThread());
    /* It may also run while another exception is on its way. */
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    if (PyErr_CheckSignals() < 0) {
        PyErr_Fetch(&kept_type, &kept_value, &kept_traceback);
        Py_AddPendingCall(raise_on_return, NULL);
        was_interrupted = true;
    }
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(state);
}

/* This is asked for each node of a model, and telling the thread takes two system calls. */
static bool should_stop(void)
{
    static _Thread_local uint64_t next_poll;
    /* At the exit nothing can read a result, and whoever pressed Ctrl-C does not want to wait. */
    if (!Py_IsInitialized())
        return on_main_thread() && was_interrupted;
    if (dn_clock_now() < next_poll)
        return false;
    if (on_main_thread()) {
        if (!kept_type)
            run_signal_handlers();
        if (kept_type)
            return true;
    }
    next_poll = dn_clock_now() + POLL_NANOSECONDS;
    return false;
}

void enable_interruption(void)
{
    dn_interrupt_set_poll(should_stop);
}

/* For a KeyboardInterrupt that arose outside the library. */
FUNCTION(note_interruption)
{
    if (!PyArg_ParseTuple(arguments, ""))
        return NULL;
    was_interrupted = true;
    Py_RETURN_NONE;
}

PyMethodDef interrupt_functions[] = {ENTRY(note_interruption), {0}};
