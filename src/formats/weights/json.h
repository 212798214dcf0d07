/* The JSON of safetensors' header, its index and a model's configuration. */
#ifndef DN_FORMATS_WEIGHTS_JSON_H
#define DN_FORMATS_WEIGHTS_JSON_H

#include "formats/weights/catalog.h"

#include <jansson.h>

/* Fails unless the text is an object with no repeated name. `what` names it in messages. */
dunnage_status dn_json_parse(dn_bytes text, const char *what, json_t **object);

/* Adds an object's members, and those of the objects in it under dotted keys. Anything else, such
 * as NULL, adds nothing. */
dunnage_status dn_json_add_metadata(dunnage_weights *weights, const char *prefix, json_t *object);

static inline dn_bytes dn_json_text(const json_t *string)
{
    return (dn_bytes){json_string_value(string), json_string_length(string)};
}

#endif
