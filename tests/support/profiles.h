/* Small memory tables that stand for the kinds of GPU. */
#ifndef TESTS_SUPPORT_PROFILES_H
#define TESTS_SUPPORT_PROFILES_H

#include <dunnage/profile.h>

/* NULL unless the name is one of these:
 * - "discrete": a card with a small mappable window, and a transfer queue;
 * - "rebar": a card whose whole memory is mappable;
 * - "apu": unified, but the cached type is not device-local;
 * - "phone": unified, and the cached type is not coherent, in atoms of 256 bytes;
 * - "incoherent": a card whose staging memory is not coherent either way;
 * - "board": one uncached type. */
const dunnage_device_profile *test_profile(const char *name);

#endif
