#include "backend/kernel_tally.h"

#include "base/status.h"

#include <string.h>

void dn_kernel_tally_add(dn_kernel_tally *tally, const char *name)
{
    size_t i = 0;
    while (i < tally->count && strcmp(tally->kernels[i].name, name) != 0)
        i++;
    if (i == DN_COUNT_OF(tally->kernels))
        return;
    tally->count += i == tally->count;
    tally->kernels[i].name = name;
    tally->kernels[i].launches++;
}
