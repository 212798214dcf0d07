/* One message for all the ops, and forms of ops, that a model uses and the library lacks. */
#include "base/integer.h"
#include "formats/onnx/import.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Every op that ONNX has and the library lacks fits the message, if without its node. */
enum { MOST_KINDS = 256, MOST_WITH_NODES = 12, LONGEST_NAME = 64, LIST_CAPACITY = 1700 };

typedef struct missing_kind {
    dn_onnx_identity first;
    char form[LONGEST_NAME]; /* Why this form of the op is refused; "" if the op is. */
    size_t nodes;
} missing_kind;

/* A malformed node is left for the build, which says more about it. */
static bool is_missing(const dunnage_model *model, const dn_onnx_node *node, missing_kind *kind)
{
    if (node->op && (!node->used || dn_onnx_check_form(model, node) != DUNNAGE_UNSUPPORTED))
        return false;
    *kind = (missing_kind){.first = dn_onnx_identify(node->message)};
    snprintf(kind->form, sizeof kind->form, "%s", node->op ? dunnage_error_message() : "");
    return true;
}

static bool are_alike(const missing_kind *a, const missing_kind *b)
{
    return dn_text_equal(a->first.op_type, b->first.op_type) &&
           dn_text_equal(a->first.domain, b->first.domain) && strcmp(a->form, b->form) == 0;
}

static size_t collect(const dunnage_model *model, missing_kind *kinds)
{
    size_t count = 0;
    for (size_t i = 0; i < model->nodes.count && count < MOST_KINDS; i++) {
        if (!is_missing(model, &model->nodes.items[i], &kinds[count]))
            continue;
        size_t kind = 0;
        while (!are_alike(&kinds[kind], &kinds[count]))
            kind++;
        count += kind == count;
        kinds[kind].nodes++;
    }
    return count;
}

static dn_bytes shortened(dn_bytes text)
{
    return (dn_bytes){text.data, DN_MIN(text.size, LONGEST_NAME)};
}

/* Writes at most three names, a form and a few words. */
static int print_kind(char *text, const missing_kind *kind, bool with_node)
{
    const dn_bytes domain = shortened(kind->first.domain), op_type = shortened(kind->first.op_type),
                   name = shortened(kind->first.name);
    int length =
        sprintf(text, "%.*s%s%.*s", DN_TEXT(domain), domain.size ? "." : "", DN_TEXT(op_type));
    if (with_node && kind->nodes == 1)
        length += sprintf(text + length, " (node '%.*s')", DN_TEXT(name));
    else if (with_node)
        length +=
            sprintf(text + length, " (node '%.*s' and %zu more)", DN_TEXT(name), kind->nodes - 1);
    if (*kind->form)
        length += sprintf(text + length, " [%s]", kind->form);
    return length;
}

static dunnage_status refuse(size_t count, const missing_kind *kinds)
{
    char list[LIST_CAPACITY + 5 * LONGEST_NAME];
    size_t shown = 0;
    for (int length = 0; shown < count && length < LIST_CAPACITY; shown++) {
        length += sprintf(list + length, "%s", shown ? ", " : "");
        length += print_kind(list + length, &kinds[shown], count <= MOST_WITH_NODES);
    }
    return DN_FAIL(DUNNAGE_UNSUPPORTED, "unsupported %s: %s%s", count == 1 ? "op" : "ops", list,
                   shown < count || count == MOST_KINDS ? ", and more" : "");
}

dunnage_status dn_onnx_refuse_missing_ops(const dunnage_model *model)
{
    missing_kind *kinds = malloc(MOST_KINDS * sizeof *kinds);
    if (!kinds)
        return DN_FAIL_MEMORY();
    const size_t count = collect(model, kinds);
    const dunnage_status status = count ? refuse(count, kinds) : DUNNAGE_OK;
    free(kinds);
    return status;
}
