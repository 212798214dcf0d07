/* What the library asks of the operating system: these calls, those of thread.h and pages.h, and
 * dn_clock_now. Each system defines them in system_NAME.c and system_files_NAME.c. Paths are UTF-8
 * on Windows. A call that returns false or DN_NO_HANDLE leaves its cause for dn_system_fail. */
#ifndef DN_BASE_SYSTEM_H
#define DN_BASE_SYSTEM_H

#include "base/pages.h"
#include "base/thread.h"

#include <dunnage/tools.h>

/* "cannot VERB PATH: " and the cause of this thread's last failure. */
dunnage_status dn_system_fail(const char *verb, const char *path);

uint32_t dn_system_process(void);

/* ---- The environment ---- */

/* As snprintf of the variable's value; negative if it is not set. */
int dn_system_variable(const char *name, char value[DN_PATH_BYTES]);

/* Likewise of the user's folder for caches; negative if there is none. */
int dn_system_cache_folder(char path[DN_PATH_BYTES]);

/* ---- Paths ---- */

extern const char dn_system_separators[];

/* Of a leading "/", "C:\" or "\\server\share"; 0 for a relative path. */
size_t dn_system_root_length(const char *path);

/* From the root, with every link followed and '/' between the names. */
bool dn_system_resolve(const char *path, char resolved[DN_PATH_BYTES]);

/* Likewise for a path whose folders and file may not exist yet. It is for comparing only. */
bool dn_system_foresee(const char *path, char resolved[DN_PATH_BYTES]);

typedef struct dn_facts {
    dn_path_kind kind;
    uint64_t volume, number; /* The same for all paths to one file. */
    uint64_t size;
    int64_t written[2];   /* When it last was, in the system's units. */
    unsigned permissions; /* Where the system keeps them as a number. */
} dn_facts;

bool dn_system_describe(const char *path, dn_facts *facts);

/* Those who have the old file at `to` open or mapped keep its bytes. */
bool dn_system_rename(const char *from, const char *to);

/* A file or an empty folder. */
void dn_system_remove(const char *path);

/* Also true if the name is taken. */
bool dn_system_create_folder(const char *path);

/* Calls `visit` with each name in the folder, in no order, until that fails. */
typedef dunnage_status dn_name_visitor(void *context, const char *name);
dunnage_status dn_system_list(const char *folder, dn_name_visitor *visit, void *context);

/* ---- Open files ---- */

typedef intptr_t dn_handle;
#define DN_NO_HANDLE ((dn_handle)-1)

typedef enum dn_opening {
    DN_TO_READ,
    DN_TO_READ_AT_ONCE, /* Does not wait for a pipe's writer. */
    DN_TO_WRITE,        /* To what exists. */
    DN_TO_CREATE,       /* What does not. */
    /* A file that a process's death leaves nothing of, until dn_system_keep. Not every system or
     * file system has them. */
    DN_TO_CREATE_TENTATIVE,
    DN_TO_LOCK, /* A folder, for dn_system_lock. */
} dn_opening;

/* Child processes do not inherit it. */
dn_handle dn_system_open(const char *path, dn_opening how);
bool dn_system_keep(dn_handle file, const char *path);
bool dn_system_close(dn_handle file);

bool dn_system_describe_open(dn_handle file, dn_facts *facts);

/* Gives the file those of the one at `path`, if the file system has any. */
void dn_system_copy_permissions(dn_handle file, const char *path, const dn_facts *facts);

/* Each gives how many bytes it moved, which may be fewer, and 0 at a file's end; or else -1. */
int64_t dn_system_read(dn_handle file, size_t size, void *to);
int64_t dn_system_read_at(dn_handle file, uint64_t offset, size_t size, void *to);
int64_t dn_system_write(dn_handle file, dn_bytes bytes);

/* Read-only, or NULL. The mapping outlasts the handle. */
const void *dn_system_map(dn_handle file, size_t size);
void dn_system_unmap(const void *data, size_t size);

/* Does not wait. False only if another has the lock: a file system may have none. */
bool dn_system_lock(dn_handle folder);
void dn_system_unlock(dn_handle folder);

#endif
