/* `dunnage inspect`. The report is built as JSON, and the text for people is made from that. */
#ifndef CLI_INSPECT_INSPECT_H
#define CLI_INSPECT_INSPECT_H

#include "cli.h"

/* report.c */
json_t *inspect_weights(const dunnage_weights *weights);
json_t *inspect_model(const dunnage_model *model);
json_t *inspect_array(const char *name, const dn_ndarray *array);

/* print.c */
void inspect_print(json_t *report);

#endif
