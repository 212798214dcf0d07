/* Failing with a message. */
#ifndef DN_BASE_STATUS_H
#define DN_BASE_STATUS_H

#include <dunnage/core.h>

#include <assert.h>

#define DN_PRINTF(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))
#define DN_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Room for a long path, a node's name and a list of ops. */
enum { DN_MESSAGE_CAPACITY = 2048 };

void dn_message_set(const char *format, ...) DN_PRINTF(1);
void dn_message_prefix(const char *format, ...) DN_PRINTF(1);

/* Sets the thread's message and yields `status`. A macro, so that analysers see it is not OK. */
#define DN_FAIL(status, ...) (dn_message_set(__VA_ARGS__), (status))
#define DN_FAIL_MEMORY() DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "out of host memory")

/* Returns a failure to the caller. */
#define DN_TRY(call)                                                                               \
    do {                                                                                           \
        const dunnage_status tried_ = (call);                                                      \
        if (tried_)                                                                                \
            return tried_;                                                                         \
    } while (0)

/* Returns DUNNAGE_INVALID_ARGUMENT, with the message, unless the condition holds. */
#define DN_REQUIRE(condition, ...)                                                                 \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return DN_FAIL(DUNNAGE_INVALID_ARGUMENT, __VA_ARGS__);                                 \
    } while (0)

/* An assert that a call succeeds, which prints the message of its failure. With NDEBUG the call is
 * not made. */
#ifdef NDEBUG
#define DN_ASSERT_OK(call) ((void)sizeof(call))
#else
#define DN_ASSERT_OK(call) ((call) ? dn_abort_with_message(__FILE__, __LINE__) : (void)0)
#endif

_Noreturn void dn_abort_with_message(const char *file, int line);

/* Passes `status` on, with "where: " put before the message of a failure. */
static inline dunnage_status dn_within(const char *where, dunnage_status status)
{
    if (status)
        dn_message_prefix("%s", where);
    return status;
}

#endif
