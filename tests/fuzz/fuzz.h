/* libFuzzer's entry point. A target is right if it neither crashes, leaks nor hangs. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include <dunnage/dunnage.h>
#include <dunnage/tools.h>

#include <stdlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#endif
