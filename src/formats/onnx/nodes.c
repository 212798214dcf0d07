/* What a node is called, and where its attributes are. */
#include "formats/onnx/model.h"

bool dn_onnx_is_default_domain(dn_bytes domain)
{
    return domain.size == 0 || dn_text_is(domain, "ai.onnx");
}

dn_onnx_identity dn_onnx_identify(dn_bytes node)
{
    dn_onnx_identity identity = {0};
    dn_bytes first_output = {0};
    for (dn_pb_reader field = dn_pb_read(node); dn_pb_next(&field);) {
        if (field.tag == DN_NODE_NAME)
            identity.name = field.bytes;
        else if (field.tag == DN_NODE_OP_TYPE)
            identity.op_type = field.bytes;
        else if (field.tag == DN_NODE_DOMAIN && !dn_onnx_is_default_domain(field.bytes))
            identity.domain = field.bytes;
        else if (field.tag == DN_NODE_OUTPUT && first_output.size == 0)
            first_output = field.bytes;
    }
    if (identity.name.size == 0)
        identity.name = first_output;
    return identity;
}

dunnage_status dn_onnx_find_attribute(dn_bytes node, const char *name, dn_bytes *attribute)
{
    *attribute = (dn_bytes){0};
    for (dn_pb_reader field = dn_pb_read(node); dn_pb_find(&field, DN_NODE_ATTRIBUTE);) {
        dn_pb_reader part = dn_pb_read(field.bytes);
        while (dn_pb_find(&part, DN_ATTRIBUTE_NAME)) {
            if (dn_text_is(part.bytes, name))
                *attribute = field.bytes;
        }
        DN_TRY(dn_pb_check(&part));
    }
    return DUNNAGE_OK;
}

const dn_onnx_attribute *dn_onnx_attribute_of(const dunnage_model *model, const dn_onnx_node *node,
                                              const char *name)
{
    const dn_bytes wanted = dn_text_of(name);
    for (uint32_t i = node->attribute_count; i-- > 0;) {
        const dn_onnx_attribute *attribute = &model->attributes.items[node->first_attribute + i];
        if (dn_text_equal(attribute->name, wanted))
            return attribute;
    }
    return NULL;
}
