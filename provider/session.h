/* The provider as one session has it. */
#ifndef EP_SESSION_H
#define EP_SESSION_H

#include "provider.h"

/* `memory` must outlive the session's values. */
OrtStatus *ep_session_create(const OrtSessionOptions *options, const OrtLogger *logger,
                             const OrtMemoryInfo *memory, OrtEp **result);
void ep_session_release(OrtEp *calls);

#endif
