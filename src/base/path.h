/* Paths that one file gives for another. */
#ifndef DN_BASE_PATH_H
#define DN_BASE_PATH_H

#include "base/status.h"

#include <dunnage/tools.h>

/* Opens the regular file at `relative`, counted from the folder of the file `origin`. It must lie
 * below that folder even with every link followed. If `origin` is itself a link, as in a download
 * cache, the folder of its target is allowed too. */
dunnage_status dn_file_open_below(const char *origin, const char *relative, dn_file *file);

#endif
