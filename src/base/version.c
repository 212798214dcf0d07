#include <dunnage/core.h>

const char *dunnage_version(void)
{
    return DN_VERSION;
}
