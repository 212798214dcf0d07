/* One message for all the ops that a model uses and the library lacks. */
#include "base/integer.h"
#include "formats/onnx/model.h"

#include <stdio.h>

/* Every op that ONNX has and the library lacks fits the message, if without its node. */
enum { MOST_KINDS = 256, MOST_WITH_NODES = 12, LONGEST_NAME = 64, LIST_CAPACITY = 1700 };

typedef struct missing_kind {
    dn_onnx_identity first;
    size_t nodes;
} missing_kind;

static size_t collect(const dunnage_model *model, missing_kind *kinds)
{
    size_t count = 0;
    for (size_t i = 0; i < model->nodes.count && count < MOST_KINDS; i++) {
        if (model->nodes.items[i].op)
            continue;
        const dn_onnx_identity node = dn_onnx_identify(model->nodes.items[i].message);
        size_t kind = 0;
        while (kind < count && !(dn_text_equal(kinds[kind].first.op_type, node.op_type) &&
                                 dn_text_equal(kinds[kind].first.domain, node.domain)))
            kind++;
        if (kind == count)
            kinds[count++] = (missing_kind){.first = node};
        kinds[kind].nodes++;
    }
    return count;
}

static dn_bytes shortened(dn_bytes text)
{
    return (dn_bytes){text.data, DN_MIN(text.size, LONGEST_NAME)};
}

/* Writes at most three names and a few words. */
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
    return length;
}

dunnage_status dn_onnx_refuse_missing_ops(const dunnage_model *model)
{
    missing_kind kinds[MOST_KINDS];
    const size_t count = collect(model, kinds);
    if (count == 0)
        return DUNNAGE_OK;

    char list[LIST_CAPACITY + 4 * LONGEST_NAME];
    size_t shown = 0;
    for (int length = 0; shown < count && length < LIST_CAPACITY; shown++) {
        length += sprintf(list + length, "%s", shown ? ", " : "");
        length += print_kind(list + length, &kinds[shown], count <= MOST_WITH_NODES);
    }
    return DN_FAIL(DUNNAGE_UNSUPPORTED, "unsupported %s: %s%s", count == 1 ? "op" : "ops", list,
                   shown < count || count == MOST_KINDS ? ", and more" : "");
}
