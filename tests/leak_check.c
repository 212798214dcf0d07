/* Linked into every sanitized program, so that its leak check blames the right code. */
#include <dlfcn.h>

#define EXPORTED __attribute__((visibility("default")))

/* What a driver keeps in its globals would look lost once it is unloaded, and have no name. */
EXPORTED int dlclose(void *handle)
{
    (void)handle;
    return 0;
}

/* The layer's records of pipelines and command buffers keep each other alive. */
EXPORTED const char *__lsan_default_suppressions(void);

const char *__lsan_default_suppressions(void)
{
    return "leak:libVkLayer_khronos_validation.so";
}
