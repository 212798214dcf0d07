/* Files and folders of a test's own, on any system. */
#ifndef TESTS_SUPPORT_FILES_H
#define TESTS_SUPPORT_FILES_H

#include "support/check.h"

#include "base/system.h"

/* A path from the root that nothing has, among the system's temporary files. */
void fresh_path(char path[DN_PATH_BYTES]);

/* A file, or a folder with all that is in it. */
void remove_all(const char *path);

/* A group's set-up and tear-down: the tests run in a folder that starts empty. */
int enter_fresh_folder(void **state);
int leave_fresh_folder(void **state);

void write_text(const char *path, const char *text);
void assert_file_holds(const char *path, const char *text);

/* With the hidden ones. */
size_t count_entries(const char *folder);

#endif
