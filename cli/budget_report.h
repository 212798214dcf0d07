/* What a budget does to a model, the same way for `plan` and `run`. */
#ifndef CLI_BUDGET_REPORT_H
#define CLI_BUDGET_REPORT_H

#include "cli.h"

/* A new object, for a report to take in. A limit or a time that there is none of is null. */
json_t *cli_budget_json(const dunnage_graph_report *plan);

/* The lines for people, from a report that has those keys, and perhaps the least budgets. */
void cli_print_budget(const json_t *report);

/* Tells of a model that was fitted though no budget was given. */
void cli_note_free_memory(const dunnage_graph_report *plan);

#endif
