/* The summary of a run's outputs, with the top classes. */
#include "run.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VALUES_SHOWN = 10, MOST_ROWS_RANKED = 64 };

/* JSON has no NaN and no infinity. */
static json_t *number_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

typedef struct class_score {
    double score;
    int64_t index;
} class_score;

static int compare_scores(const void *a, const void *b)
{
    const class_score *left = a, *right = b;
    if (isnan(left->score) != isnan(right->score))
        return isnan(left->score) ? 1 : -1;
    if (left->score < right->score || left->score > right->score)
        return left->score < right->score ? 1 : -1;
    return left->index < right->index ? -1 : 1;
}

/* Scores that are no probabilities already go through a softmax. */
static json_t *describe_top(const class_score *sorted, int64_t classes, uint64_t top,
                            const json_t *labels)
{
    double sum = 0, exponential_sum = 0;
    for (int64_t i = 0; i < classes; i++) {
        sum += sorted[i].score;
        exponential_sum += exp(sorted[i].score - sorted[0].score);
    }
    const bool normalised = sorted[classes - 1].score >= 0 && fabs(sum - 1) < 0.01;

    json_t *list = json_array();
    for (uint64_t i = 0; i < top && i < (uint64_t)classes; i++) {
        const double score = sorted[i].score;
        const double probability =
            normalised ? score : exp(score - sorted[0].score) / exponential_sum;
        json_t *entry =
            json_pack("{sI sO* so so}", "index", (json_int_t)sorted[i].index, "label",
                      json_array_get(labels, (size_t)sorted[i].index), "score",
                      number_or_null(score), "probability", number_or_null(probability));
        list = cli_json_append(list, entry);
    }
    return list;
}

/* A list of the best classes for each row. */
static json_t *rank_classes(const dn_ndarray *array, int64_t classes, uint64_t top,
                            const json_t *labels)
{
    class_score *scores = malloc((size_t)classes * sizeof *scores);
    json_t *rows = scores ? json_array() : NULL;
    for (int64_t first = 0; rows && first < array->count; first += classes) {
        for (int64_t i = 0; i < classes; i++)
            scores[i] = (class_score){dn_ndarray_real(array, first + i), i};
        qsort(scores, (size_t)classes, sizeof *scores, compare_scores);
        rows = cli_json_append(rows, describe_top(scores, classes, top, labels));
    }
    free(scores);
    return rows;
}

/* Of an output like [classes], [rows, classes] or [rows, classes, 1, 1]; else 0. */
static int64_t count_classes(const dn_ndarray *array)
{
    if (array->rank == 0 || array->count == 0)
        return 0;
    const int64_t rows = array->rank > 1 ? array->shape[0] : 1;
    const int64_t classes = array->shape[array->rank > 1];
    return rows * classes == array->count && rows <= MOST_ROWS_RANKED && classes > 1 ? classes : 0;
}

static json_t *list_values(const dn_ndarray *array)
{
    json_t *list = json_array();
    for (int64_t i = 0; i < array->count; i++) {
        const double value = dn_ndarray_real(array, i);
        /* A double holds only 53 bits, and Jansson's integers are signed. */
        const bool whole =
            array->dtype == DUNNAGE_INT64 ||
            (array->dtype == DUNNAGE_UINT64 ? value < 0x1p63
                                            : fabs(value) < 0x1p53 && value == floor(value));
        json_array_append_new(list, whole ? json_integer(dn_ndarray_integer(array, i))
                                          : number_or_null(value));
    }
    return list;
}

static json_t *summarise(const run_session *session, const char *name, const dn_ndarray *array,
                         bool *labelled)
{
    json_t *shape = cli_json_integers((size_t)array->rank, array->shape);
    json_t *summary = json_pack("{so ss so}", "name", cli_json_text(name, strlen(name)), "dtype",
                                dunnage_dtype_name(array->dtype), "shape", shape);

    const int64_t classes = count_classes(array);
    const bool has_labels = classes && (size_t)classes == json_array_size(session->labels);
    const bool one_row_of_floats = array->rank > 1 && classes == array->count &&
                                   dn_dtype_kind(array->dtype) == 'f' &&
                                   dunnage_dtype_bits(array->dtype) >= 16;
    *labelled |= has_labels;
    int failed = 0;
    if (classes && (has_labels || one_row_of_floats) && session->settings.top)
        failed = json_object_set_new(summary, "top",
                                     rank_classes(array, classes, session->settings.top,
                                                  has_labels ? session->labels : NULL));
    if (array->count <= MOST_VALUES_SHOWN)
        failed |= json_object_set_new(summary, "values", list_values(array));
    if (failed) {
        json_decref(summary);
        return NULL;
    }
    return summary;
}

int run_deliver(const run_session *session, size_t sample, const dn_ndarray *outputs,
                json_t *summary)
{
    json_t *list = json_array();
    if (json_object_set_new(summary, "outputs", list))
        return cli_fail("out of memory");

    bool labelled = false;
    for (size_t i = 0; i < session->output_count; i++) {
        dunnage_model_port port = {.struct_size = sizeof port};
        if (dunnage_model_describe_output(session->model, session->outputs[i], &port))
            return cli_fail_library();
        if (json_array_append_new(list, summarise(session, port.name, &outputs[i], &labelled)))
            return cli_fail("out of memory");
        if (session->settings.output && run_write_output(session, sample, session->outputs[i],
                                                         &outputs[i], json_array_get(list, i)))
            return CLI_FAILURE;
    }
    if (session->labels && !labelled && sample == 0)
        cli_note("the labels are not used: no output has %zu classes",
                 json_array_size(session->labels));
    return CLI_SUCCESS;
}
