/* dunnage._native: the C API, call for call, with handles in capsules. The package around it gives
 * them Python's names and manners. */
#ifndef PYTHON_NATIVE_H
#define PYTHON_NATIVE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <dunnage/dunnage.h>

/* Starts the definition of a function that takes a tuple of `arguments`, and lists it in a table.
 */
#define FUNCTION(name)                                                                             \
    static PyObject *native_##name(PyObject *Py_UNUSED(module), PyObject *arguments)
#define ENTRY(name)                                                                                \
    {                                                                                              \
#name, native_##name, METH_VARARGS, NULL                                                   \
    }

extern PyMethodDef device_functions[], tensor_functions[], op_functions[], compute_functions[],
    graph_functions[], model_functions[], state_functions[], dlpack_functions[], plan_functions[],
    interrupt_functions[], table_functions[], weights_functions[], cache_functions[],
    kernel_functions[];

/* Lets a signal handler that raises, as Ctrl-C's does, end the library's long calls. */
void enable_interruption(void);

/* Raises the exception that ended this thread's call, if one did. */
bool raise_interruption(void);

/* Raises that, or else the exception for a status and this thread's message. Returns NULL. */
PyObject *raise_status(dunnage_status status);

PyObject *none_or_raise(dunnage_status status);

/* Takes the interpreter's lock back after a call made without it, and passes its status on. */
dunnage_status resume(PyThreadState *thread, dunnage_status status);

/* Text from a file or a driver, which need not be valid UTF-8. */
PyObject *text_of(const char *text);

/* ---- Handles ---- */

typedef enum handle_kind {
    QUEUE,
    TENSOR,
    WORKSPACE,
    GRAPH,
    PROGRAM,
    MODEL,
    RUNNER,
    WEIGHTS,
    CACHE,
    SEQUENCE,
    STATE,
    KERNEL
} handle_kind;

/* In a forked child: the handles that exist now are never released, since a thread that the child
 * lacks may have held their device's locks. */
void disown_handles(void);

/* After a call that made `*handle`: a capsule that owns it, or the call's exception. */
PyObject *wrap(dunnage_status status, handle_kind kind, const void *handle);

/* A list of capsules that own the tensors, which are released if that fails. */
PyObject *wrap_tensors(size_t count, dunnage_tensor *const *tensors);

/* ---- Converters, for PyArg_ParseTuple's "O&". What they give is borrowed from the argument. ----
 */

int to_queue(PyObject *object, void *queue);
int to_tensor(PyObject *object, void *tensor);
int to_optional_tensor(PyObject *object, void *tensor);
int to_workspace(PyObject *object, void *workspace);
int to_graph(PyObject *object, void *graph);
int to_program(PyObject *object, void *program);
int to_model(PyObject *object, void *model);
int to_runner(PyObject *object, void *runner);
int to_state(PyObject *object, void *state);
int to_weights(PyObject *object, void *weights);
int to_cache(PyObject *object, void *cache);
int to_sequence(PyObject *object, void *sequence);
int to_kernel(PyObject *object, void *kernel);

int to_int64(PyObject *object, void *number);
int to_uint64(PyObject *object, void *number);
int to_scalar(PyObject *object, void *scalar);

/* From None, which leaves the scale NULL, or (scale, zero point or None, axis, block). */
int to_quantization(PyObject *object, void *quantization);

static inline const dunnage_quantization *if_given(const dunnage_quantization *quantization)
{
    return quantization->scale ? quantization : NULL;
}

/* A shape, or another list with a value for each axis. It is long enough for any rank that NumPy
 * has, so that it is the library that refuses one. */
enum { MAX_INTEGERS = 64 };

typedef struct integers {
    int count;
    int64_t values[MAX_INTEGERS];
} integers;

int to_integers(PyObject *object, void *list);
PyObject *tuple_of(int count, const int64_t *values);

/* Raises ValueError, and returns false, unless the list has a value for each axis of the tensor. */
bool check_per_axis(const char *name, const integers *list, const dunnage_tensor *tensor);

/* The tensors of a tuple, NULL for None, in memory for PyMem_Free. NULL with an exception set. */
dunnage_tensor **tensors_of(PyObject *tuple);

/* ---- Loans ---- */

/* Host memory that a device and another library both use. That library knows nothing of queues, so
 * while a queue has a loan, its work is finished before each call returns. */
typedef struct loan {
    PyObject *queue; /* The capsule, or None where there is nothing to wait for. */
    PyObject *owner; /* Keeps the memory. */
} loan;

loan begin_loan(PyObject *queue, PyObject *owner);

/* From any thread, with or without the interpreter's lock. */
void end_loan(const loan *ending);

/* A queue, for a call that enqueues work. */
typedef struct work_queue {
    dunnage_queue *handle;
    bool has_loans;
} work_queue;

int to_work_queue(PyObject *object, void *queue);

/* As `resume`, after a call that enqueued work. */
dunnage_status resume_work(PyThreadState *thread, work_queue queue, dunnage_status status);

/* ---- Ops ---- */

/* An op runs without the interpreter's lock:
 *     return finish(&call, dunnage_op_copy(start(&call), source, &call.result)); */
typedef struct op_call {
    work_queue queue;
    dunnage_tensor *result;
    bool result_given;
    PyThreadState *thread;
} op_call;

/* An op's first two arguments: the queue, and the result or None. */
#define OP_FORMAT "O&O&"
#define OP_ARGUMENTS(call) to_work_queue, &(call).queue, to_optional_tensor, &(call).result

dunnage_queue *start(op_call *call);

/* A capsule of the result, whether new or given. */
PyObject *finish(op_call *call, dunnage_status status);

/* ---- Programs ---- */

/* Raises ValueError, and returns false, unless the buffer holds just these elements, packed. */
bool check_packed(const Py_buffer *buffer, dunnage_dtype dtype, const integers *shape);

/* A graph's options, with the speeds that they point to. */
typedef struct graph_options {
    dunnage_graph_options graph;
    dunnage_speeds speeds;
} graph_options;

/* From the package's GraphOptions. */
int to_graph_options(PyObject *object, void *options);

/* A dict of a graph's figures; of a program's. */
PyObject *figures_of(const dunnage_graph_report *report);
PyObject *report_of(const dunnage_program *program);

#endif
