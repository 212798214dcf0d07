/* Keeps each call's result on a stack, so that calls nest as formulas do and are released together.
 * MAKE(tensor_flip, x, ...) calls dunnage_tensor_flip, and gives the new tensor. */
#ifndef EXAMPLES_HANDLES_H
#define EXAMPLES_HANDLES_H

#include "check.h"

static dunnage_tensor *made, *kept[1024];
static size_t kept_count;

static dunnage_tensor *keep(dunnage_status status)
{
    check(status);
    kept[kept_count++] = made;
    made = NULL;
    return kept[kept_count - 1];
}

static void release_down_to(size_t count)
{
    while (kept_count > count)
        dunnage_tensor_release(kept[--kept_count]);
}

#define MAKE(function, ...) keep(dunnage_##function(__VA_ARGS__, &made))

#endif
