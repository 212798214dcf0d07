/* Linked into a test, gives its main() and all of the library's threads the stack that musl gives a
 * thread by default. */
#include <pthread.h>

enum { STACK_BYTES = 128 << 10 };

int __real_main(void);
int __wrap_main(void);
int __real_pthread_attr_setstacksize(pthread_attr_t *attributes, size_t size);
int __wrap_pthread_attr_setstacksize(pthread_attr_t *attributes, size_t size);

/* A large frame would step over a guard of one page. */
int __wrap_pthread_attr_setstacksize(pthread_attr_t *attributes, size_t size)
{
    return pthread_attr_setguardsize(attributes, size) ||
           __real_pthread_attr_setstacksize(attributes, STACK_BYTES);
}

static void *run_main(void *status)
{
    *(int *)status = __real_main();
    return NULL;
}

int __wrap_main(void)
{
    int status = 1;
    pthread_t thread;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) || __wrap_pthread_attr_setstacksize(&attributes, 8 << 20) ||
        pthread_create(&thread, &attributes, run_main, &status))
        return 1;
    pthread_join(thread, NULL);
    pthread_attr_destroy(&attributes);
    return status;
}
