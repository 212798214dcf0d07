/* `doctor --check`: each check computes one result from seeded inputs, on Vulkan and on the CPU. */
#ifndef CLI_CHECK_H
#define CLI_CHECK_H

#include "device.h"

/* How far a result may be from the CPU backend's, as a share of its largest element, and beyond one
 * unit in the last place of a narrow float. Each is twice the most that the tests allow a backend
 * against the definition, since both may be off. */
#define EXACT 0.0
#define DOUBLES 2e-12
#define FUNCTIONS 6e-5 /* A GPU's exponential is approximate. */
#define SUMS 2e-4      /* They are taken in any order, and tensor cores round toward zero. */
#define HALVES 1e-3    /* Tensor cores round decoded weights, and the softmax's, to float16. */

typedef struct check_trial check_trial;

/* A table ends with a zeroed entry. */
typedef struct kernel_check {
    const char *name;
    dunnage_tensor *(*compute)(check_trial *trial);
    int64_t sizes[4]; /* The function says what they are. */
    double tolerance;
    dunnage_dtype dtype;
    bool compiled;       /* As a model's layers are: with fused steps and repacked weights. */
    const char *packing; /* The weights' block format, or NULL. */
} kernel_check;

extern const kernel_check check_moves[], check_products[], check_rows[];

/* One check on one device. */
struct check_trial {
    const kernel_check *check;
    dunnage_queue *queue;
    dunnage_graph *graph; /* NULL unless the check is compiled. */
    dunnage_scope *scope;
    uint64_t random;
};

/* Inputs, which the trial's scope owns: floats from −1 to 1; the same as a graph's constant;
 * integers from `least` to `most`; and a matrix with the check's packing along its columns. */
dunnage_tensor *check_floats(check_trial *trial, dunnage_dtype dtype, int rank,
                             const int64_t *shape);
dunnage_tensor *check_weights(check_trial *trial, int rank, const int64_t *shape);
dunnage_tensor *check_integers(check_trial *trial, dunnage_dtype dtype, int64_t least, int64_t most,
                               int rank, const int64_t *shape);
dunnage_tensor *check_blocks(check_trial *trial, int64_t rows, int64_t columns);

/* Floats, or integers from 0 to 100, in the check's type. */
dunnage_tensor *check_input(check_trial *trial, int rank, const int64_t *shape);

#define OP(...) DUNNAGE_OP(trial->scope, __VA_ARGS__)
#define VIEW(...) DUNNAGE_VIEW(trial->scope, __VA_ARGS__)
#define INPUT(...) check_input(trial, DUNNAGE_LIST(__VA_ARGS__))
#define WEIGHTS(...) check_weights(trial, DUNNAGE_LIST(__VA_ARGS__))

/* The caller frees `result`, also after a failure. */
dunnage_status check_compute(const kernel_check *check, dunnage_device *device, dn_ndarray *result);

/* Runs and reports the checks whose names hold `only`, and returns the exit status. */
int check_device(const cli_command *command, const cli_device_choice *choice, const char *only,
                 bool json);

#endif
