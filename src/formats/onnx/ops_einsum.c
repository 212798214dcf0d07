/* Einsum, two terms at a time. Their axes are put in an order that makes a batched MatMul. */
#include "base/integer.h"
#include "formats/onnx/contraction.h"
#include "formats/onnx/import.h"

#include <stdio.h>

/* Letters label axes. Those that "..." stands for take the numbers up to this, from the last. */
enum { LAST_UNNAMED = DN_MAX_RANK, LABEL_COUNT = 128, LONGEST_EQUATION = 512 };

/* A tensor, with a label for each axis. */
typedef struct einsum_term {
    dunnage_tensor *x;
    char labels[3 * DN_MAX_RANK + 1];
} einsum_term;

static void add_label(char *labels, char label)
{
    const size_t length = strlen(labels);
    labels[length] = label;
    labels[length + 1] = '\0';
}

static int axis_of(const einsum_term *t, char label)
{
    const char *found = strchr(t->labels, label);
    return found ? (int)(found - t->labels) : -1;
}

static int64_t extent_of(const einsum_term *t, char label)
{
    return axis_of(t, label) < 0 ? 1 : dn_import_type_of(t->x).shape[axis_of(t, label)];
}

/* Not isalpha(), which in some locales takes bytes past the last label. */
static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Reads one term's labels, with `unnamed` axes for its "...". Returns what follows it. */
static const char *read_labels(dn_import *node, const char *text, int unnamed, char *labels)
{
    for (; *text && !strchr(",-", *text); text++) {
        const bool dots = strncmp(text, "...", 3) == 0;
        if (!DN_EXPECT(node, dots || is_letter(*text), "the equation has a stray '%c'", *text) ||
            !DN_EXPECT(node, (int)strlen(labels) + (dots ? unnamed : 1) <= DN_MAX_RANK,
                       "the equation has a term of more than %d axes", DN_MAX_RANK))
            break;
        if (!dots)
            add_label(labels, *text);
        for (int back = unnamed - 1; dots && back >= 0; back--)
            add_label(labels, (char)(LAST_UNNAMED - back));
        text += dots ? 2 : 0;
    }
    return text;
}

/* A label that comes twice names a diagonal, whose stride is the sum of both axes'. */
static void take_diagonals(dn_import *node, einsum_term *t)
{
    const dn_import_type type = dn_import_type_of(t->x);
    int64_t shape[DN_MAX_RANK] = {0}, strides[DN_MAX_RANK] = {0};
    einsum_term distinct = {0};
    for (int axis = 0; axis < type.rank; axis++) {
        const char label = t->labels[axis];
        if (!DN_EXPECT(node, extent_of(t, label) == type.shape[axis],
                       "the axes labelled '%c' differ in extent", label))
            return;
        if (axis_of(&distinct, label) < 0)
            add_label(distinct.labels, label);
        shape[axis_of(&distinct, label)] = type.shape[axis];
        strides[axis_of(&distinct, label)] += dunnage_tensor_strides(t->x)[axis];
    }
    if ((int)strlen(distinct.labels) == type.rank)
        return;
    distinct.x = DN_VIEW(node, dunnage_tensor_restride, t->x, (int)strlen(distinct.labels), shape,
                         strides, dunnage_tensor_offset(t->x));
    *t = distinct;
}

/* The term with its axes in the order of `labels`. It is summed, without rounding, over those that
 * they lack. */
static einsum_term arrange(dn_import *node, einsum_term t, const char *labels)
{
    int64_t order[DN_MAX_RANK], summed[DN_MAX_RANK];
    int kept = 0, count = 0;
    einsum_term result = {0};
    for (; *labels; labels++) {
        order[kept++] = axis_of(&t, *labels);
        add_label(result.labels, *labels);
    }
    for (int axis = 0; t.labels[axis]; axis++) {
        if (axis_of(&result, t.labels[axis]) < 0) {
            order[kept + count] = axis;
            summed[count] = kept + count;
            count++;
        }
    }
    result.x = DN_VIEW(node, dunnage_tensor_permute, t.x, kept + count, order);
    if (count)
        result.x =
            dn_import_wide_reduce(node, DUNNAGE_REDUCE_SUM, result.x, (dn_integers){count, summed});
    result.x = DN_VIEW(node, dunnage_tensor_squeeze, result.x, count, summed);
    return result;
}

enum { BATCH, ROWS, INNER, COLUMNS, ROLE_COUNT };

typedef struct roles {
    char labels[ROLE_COUNT][DN_MAX_RANK + 1];
    int64_t extents[LABEL_COUNT]; /* With those of 1 stretched to the other term's. */
} roles;

/* The labels of the batch and then of two more roles, and their extents. Returns how many. */
static int list_roles(const roles *all, int first, int second, char *labels, int64_t *shape)
{
    const int rank =
        sprintf(labels, "%s%s%s", all->labels[BATCH], all->labels[first], all->labels[second]);
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = all->extents[(int)labels[axis]];
    return rank;
}

static dunnage_tensor *as_matrices(dn_import *node, einsum_term t, const roles *all, int down,
                                   int across)
{
    char labels[sizeof t.labels];
    int64_t shape[DN_MAX_RANK];
    const int rank = list_roles(all, down, across, labels, shape);
    dunnage_tensor *x = arrange(node, t, labels).x;
    x = DN_VIEW(node, dunnage_tensor_broadcast, x, rank, shape);
    const dn_import_type type = dn_import_type_of(x);
    const int rows = (int)strlen(all->labels[BATCH]),
              columns = rows + (int)strlen(all->labels[down]);
    const int64_t matrices[] = {dn_import_product(&type, 0, rows),
                                dn_import_product(&type, rows, columns),
                                dn_import_product(&type, columns, rank)};
    return DN_OP(node, dunnage_op_reshape, x, 3, matrices);
}

/* Only the last product is rounded, to the inputs' type. */
static dunnage_tensor *multiply(dn_import *node, dunnage_tensor *a, dunnage_tensor *b, bool last)
{
    const dunnage_dtype dtype = dn_import_input_dtype(node, 0);
    if (last && dn_import_type_of(a).dtype == dtype && dn_import_type_of(b).dtype == dtype)
        return dn_import_matmul(node, a, b);
    dunnage_tensor *product = dn_import_wide_matmul(node, a, b);
    return last ? dn_import_cast(node, product, dtype) : product;
}

/* `uses` counts, for each label, the other terms that have it, the result among them. */
static einsum_term contract(dn_import *node, einsum_term a, einsum_term b, const int *uses,
                            bool last)
{
    roles all = {0};
    for (int i = 1; i < LABEL_COUNT; i++) {
        const char label = (char)i;
        const bool in_a = axis_of(&a, label) >= 0, in_b = axis_of(&b, label) >= 0;
        all.extents[i] = extent_of(&a, label) == 1 ? extent_of(&b, label) : extent_of(&a, label);
        if (in_a && in_b)
            add_label(all.labels[uses[i] ? BATCH : INNER], label);
        else if ((in_a || in_b) && uses[i])
            add_label(all.labels[in_a ? ROWS : COLUMNS], label);
    }
    einsum_term result = {0};
    int64_t shape[2 * DN_MAX_RANK];
    const int rank = list_roles(&all, ROWS, COLUMNS, result.labels, shape);
    dunnage_tensor *left = as_matrices(node, a, &all, ROWS, INNER);
    dunnage_tensor *right = as_matrices(node, b, &all, INNER, COLUMNS);
    result.x = DN_OP(node, dunnage_op_reshape, multiply(node, left, right, last), rank, shape);
    return result;
}

static void count_uses(const char *labels, int change, int *uses)
{
    for (; *labels; labels++)
        uses[(int)*labels] += change;
}

/* The product of a set of the terms, which replaces them in `uses`. */
static einsum_term contract_set(dn_import *node, const einsum_term *terms, const uint16_t *splits,
                                unsigned set, int *uses)
{
    if ((set & (set - 1)) == 0)
        return terms[__builtin_ctz(set)];
    const einsum_term a = contract_set(node, terms, splits, splits[set], uses);
    const einsum_term b = contract_set(node, terms, splits, set ^ splits[set], uses);
    if (node->status)
        return (einsum_term){0};
    count_uses(a.labels, -1, uses);
    count_uses(b.labels, -1, uses);
    const bool last = set + 1 == 1U << node->source->input_count;
    const einsum_term product = contract(node, a, b, uses, last);
    count_uses(product.labels, 1, uses);
    return product;
}

/* There are 64 labels: the unnamed ones, and the letters in two cases. */
static int number_of(char label)
{
    return label <= LAST_UNNAMED ? label - 1
           : label <= 'Z'        ? LAST_UNNAMED + label - 'A'
                                 : LAST_UNNAMED + 26 + label - 'a';
}

static uint64_t set_of(const char *labels)
{
    uint64_t set = 0;
    for (; *labels; labels++)
        set |= (uint64_t)1 << number_of(*labels);
    return set;
}

static einsum_term contract_all(dn_import *node, const einsum_term *terms, const char *result)
{
    dn_contraction contraction = {.count = (int)node->source->input_count,
                                  .result = set_of(result)};
    int uses[LABEL_COUNT] = {0};
    count_uses(result, 1, uses);
    for (int i = 0; i < contraction.count; i++) {
        count_uses(terms[i].labels, 1, uses);
        contraction.terms[i] = set_of(terms[i].labels);
        for (const char *label = terms[i].labels; *label; label++) {
            int64_t *extent = &contraction.extents[number_of(*label)];
            *extent = DN_MAX(*extent, extent_of(&terms[i], *label));
        }
    }
    const int64_t sets = (int64_t)1 << contraction.count;
    dn_ndarray *splits = dn_import_array(node, DUNNAGE_UINT16, 1, &sets);
    if (!splits || !dn_import_try(node, dn_contraction_order(&contraction, splits->owned)))
        return (einsum_term){0};
    return contract_set(node, terms, splits->data, (unsigned)sets - 1, uses);
}

static const char *read_operand(dn_import *node, const char *text, uint32_t index, einsum_term *t)
{
    t->x = dn_import_input(node, index);
    const int rank = dn_import_type_of(t->x).rank;
    einsum_term named = {0};
    read_labels(node, text, 0, named.labels);
    text = read_labels(node, text, DN_MAX(rank - (int)strlen(named.labels), 0), t->labels);
    (void)DN_EXPECT(node, (int)strlen(t->labels) == rank,
                    "input %u has %d axes, which its term of the equation does not", index, rank);
    return text;
}

/* Where the equation gives none: the unnamed axes, and then the letters that came once. */
static void read_result(dn_import *node, const char *text, const int *uses, einsum_term *result)
{
    int unnamed = 0;
    for (int i = 1; i < LABEL_COUNT; i++) {
        unnamed += i <= LAST_UNNAMED && uses[i];
        if (!*text && (i <= LAST_UNNAMED ? uses[i] : uses[i] == 1) &&
            DN_EXPECT(node, strlen(result->labels) < DN_MAX_RANK, "the result has too many axes"))
            add_label(result->labels, (char)i);
    }
    if (strncmp(text, "->", 2) == 0)
        text = read_labels(node, text + 2, unnamed, result->labels);
    (void)DN_EXPECT(node, !*text, "the equation does not have one term for each input");
    for (const char *label = result->labels; *label; label++)
        (void)DN_EXPECT(node, uses[(int)*label] && !strchr(label + 1, *label),
                        "the result's label '%c' is repeated, or is in no input", *label);
}

static dunnage_tensor *import_einsum(dn_import *node)
{
    const dn_bytes given = dn_import_string(node, "equation");
    const uint32_t count = node->source->input_count;
    if (count < 1 || count > DN_CONTRACTION_MAX_TERMS || given.size >= LONGEST_EQUATION)
        return dn_import_refuse(node, "an equation of this size");
    char equation[LONGEST_EQUATION] = "";
    for (size_t i = 0, length = 0; i < given.size; i++) {
        if (((const char *)given.data)[i] != ' ')
            equation[length++] = ((const char *)given.data)[i];
    }

    einsum_term terms[DN_CONTRACTION_MAX_TERMS] = {0}, result = {0};
    int uses[LABEL_COUNT] = {0};
    const char *text = equation;
    for (uint32_t i = 0; i < count; i++) {
        text = read_operand(node, text + (i > 0 && *text == ','), i, &terms[i]);
        count_uses(terms[i].labels, 1, uses);
    }
    read_result(node, text, uses, &result);
    for (uint32_t i = 0; i < count && dn_import_expect_alike(node, i); i++)
        take_diagonals(node, &terms[i]);
    if (node->status)
        return NULL;

    const einsum_term product = contract_all(node, terms, result.labels);
    if (node->status)
        return NULL;
    return dn_import_cast(node, arrange(node, product, result.labels).x,
                          dn_import_input_dtype(node, 0));
}

const dn_onnx_op dn_onnx_einsum_ops[] = {
    {"Einsum", import_einsum, .quantized_operands = ~0U},
    {0},
};
