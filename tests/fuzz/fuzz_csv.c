#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    dn_plan_table table;
    if (dn_plan_table_parse(data, size, &table))
        return 0;

    const dunnage_plan_options options = {.struct_size = sizeof options, .effort = 10000};
    dunnage_plan_report report = {.struct_size = sizeof report};
    uint64_t *offsets = calloc(table.count + 1, sizeof *offsets);
    if (offsets && !dunnage_plan_solve(table.count, table.buffers, &options, offsets, &report) &&
        dunnage_plan_check(table.count, table.buffers, &options, offsets, &report))
        abort();
    free(offsets);
    dn_plan_table_free(&table);
    return 0;
}
