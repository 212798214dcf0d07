#include "support/files.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

void fresh_path(char path[DN_PATH_BYTES])
{
    char named[DN_PATH_BYTES];
    const char *folder = dn_system_variable("TEMP", named) > 0 ? named : "/tmp";
    const int length = snprintf(path, DN_PATH_BYTES, "%s/dunnage-%" PRIu32 "-%" PRIx64, folder,
                                dn_system_process(), dn_clock_now());
    assert_in_range(length, 1, DN_PATH_BYTES - 1);
}

static bool is_entry(const char *name)
{
    return strcmp(name, ".") != 0 && strcmp(name, "..") != 0;
}

static dunnage_status remove_entry(void *folder, const char *name)
{
    char path[DN_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", (const char *)folder, name);
    if (is_entry(name))
        remove_all(path);
    return DUNNAGE_OK;
}

/* A link goes at the first try, and so is not followed. */
void remove_all(const char *path)
{
    dn_system_remove(path);
    if (dn_path_kind_of(path) == DN_PATH_FOLDER) {
        assert_ok(dn_system_list(path, remove_entry, (void *)path));
        dn_system_remove(path);
    }
    assert_int_equal(dn_path_kind_of(path), DN_PATH_ABSENT);
}

static char entered[DN_PATH_BYTES];

int enter_fresh_folder(void **state)
{
    (void)state;
    fresh_path(entered);
    return dn_folder_create(entered) || chdir(entered);
}

int leave_fresh_folder(void **state)
{
    (void)state;
    const int failed = chdir("..");
    remove_all(entered);
    return failed;
}

void write_text(const char *path, const char *text)
{
    assert_ok(dn_file_write(path, 1, &(dn_bytes){text, strlen(text)}));
}

void assert_file_holds(const char *path, const char *text)
{
    dn_file file;
    assert_ok(dn_file_open(path, &file));
    assert_int_equal(file.size, strlen(text));
    assert_memory_equal(file.data, text, file.size);
    dn_file_close(&file);
}

static dunnage_status count_entry(void *count, const char *name)
{
    *(size_t *)count += is_entry(name);
    return DUNNAGE_OK;
}

size_t count_entries(const char *folder)
{
    size_t count = 0;
    assert_ok(dn_system_list(folder, count_entry, &count));
    return count;
}
