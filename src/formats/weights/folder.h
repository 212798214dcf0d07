/* The names of weights files: those of a numbered set, and the one that a folder stands for. */
#ifndef DN_FORMATS_WEIGHTS_FOLDER_H
#define DN_FORMATS_WEIGHTS_FOLDER_H

#include "base/status.h"

#include <dunnage/tools.h>

typedef struct dn_path {
    char text[DN_PATH_BYTES];
} dn_path;

/* A path such as "a/model-00002-of-00003.gguf". */
typedef struct dn_numbered_path {
    int number, count; /* From 1. */
    int stem_size;     /* Of "a/model". */
    const char *path, *extension;
} dn_numbered_path;

bool dn_path_is_numbered(const char *path, dn_numbered_path *numbered);

/* Of another in the same set. */
dn_path dn_numbered_path_of(const dn_numbered_path *numbered, int number);

dunnage_status dn_path_join(const char *folder, const char *name, dn_path *path);

/* The file to open for a folder: of a numbered set, any. Fails if there is none, or a choice. */
dunnage_status dn_folder_find_weights(const char *folder, dn_path *path);

#endif
