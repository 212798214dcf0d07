/* volk itself, hidden like all else. */
#include "volk_symbols.h"

#define VOLK_IMPLEMENTATION
#include <volk.h>
