/* `dunnage inspect`. The report is built as JSON, and the text for people is made from that. */
#ifndef CLI_INSPECT_INSPECT_H
#define CLI_INSPECT_INSPECT_H

#include "cli.h"

/* report.c */
json_t *inspect_weights(const dunnage_weights *weights);
json_t *inspect_array(const char *name, const dn_ndarray *array);

/* report.c. The report is the caller's, also after a failure. */
dunnage_status inspect_model(dn_bytes file, json_t **report);

/* print.c */
void inspect_print(json_t *report);

#endif
