/* volk itself, hidden like all else. */
#define VOLK_IMPLEMENTATION
#include <volk.h>
