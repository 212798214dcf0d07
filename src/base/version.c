#include <dunnage/core.h>

#define TEXT(number) #number
#define DOTTED(major, minor, patch) TEXT(major) "." TEXT(minor) "." TEXT(patch)

const char *dunnage_version(void)
{
    return DOTTED(DUNNAGE_VERSION_MAJOR, DUNNAGE_VERSION_MINOR, DUNNAGE_VERSION_PATCH);
}
