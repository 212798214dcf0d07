/* What only Windows has, or has in its own way. */
#include "support/files.h"

#include "base/file.h"
#include "base/path.h"

#include <process.h>
#include <stdio.h>
#include <windows.h>

static void names_reach_the_system_as_utf16(void **state)
{
    (void)state;
    write_text("ñ模🦙", "text");
    assert_true(DeleteFileW(L"\x00f1\x6a21\xd83e\xdd99"));
    assert_fails(dn_file_write("\xf1", 0, NULL), DUNNAGE_IO_ERROR, "not UTF-8");
}

static void both_separators_and_every_root_are_known(void **state)
{
    (void)state;
    static const char *const roots[] = {
        "",
        "\\",
        "/",
        "C:",
        "C:\\",
        "c:/",
        "\\\\server\\share\\",
        "//server/share/",
        "\\\\?\\C:\\",
        "\\\\?\\UNC\\server\\share\\",
    };
    for (size_t i = 0; i < DN_COUNT_OF(roots); i++) {
        char path[64];
        snprintf(path, sizeof path, "%sa/b\\name", roots[i]);
        assert_int_equal(dn_system_root_length(path), strlen(roots[i]));
        assert_string_equal(dn_path_name(path), "name");
    }
    assert_ok(dn_folder_create("a\\b/c\\"));
    write_text("a/b\\c\\file", "text");
    assert_file_holds("A\\b/c/FILE", "text");

    dn_path_identity first, second;
    assert_true(dn_path_identify("a/New/ñ", &first) && dn_path_identify("A\\nEW\\Ñ", &second));
    assert_string_equal(first.text, second.text);
}

static void a_model_names_no_file_outside_its_folder(void **state)
{
    (void)state;
    assert_ok(dn_folder_create("model/inner"));
    write_text("outer", "text");
    write_text("model/inner/weights", "text");
    dn_file file;
    assert_ok(dn_file_open_below("model\\file", "inner\\weights", &file));
    dn_file_close(&file);
    static const char *const outside[] = {"..\\outer", "inner\\..\\..\\outer", "\\outer",
                                          "C:outer"};
    for (size_t i = 0; i < DN_COUNT_OF(outside); i++)
        assert_fails(dn_file_open_below("model\\file", outside[i], &file), DUNNAGE_BAD_FILE,
                     "not below");
}

static void a_file_that_another_program_holds_is_kept(void **state)
{
    (void)state;
    assert_ok(dn_folder_create("held"));
    write_text("held/file", "old");
    const HANDLE holder =
        CreateFileA("held/file", GENERIC_READ, FILE_SHARE_READ, NULL, OPEN_EXISTING, 0, NULL);
    assert_fails(dn_file_write("held/file", 0, NULL), DUNNAGE_IO_ERROR, "cannot write held/file: ");
    assert_true(CloseHandle(holder));
    assert_file_holds("held/file", "old");
    assert_int_equal(count_entries("held"), 1);
}

static void a_device_is_written_in_place(void **state)
{
    (void)state;
    assert_int_equal(dn_path_kind_of("NUL"), DN_PATH_STREAM);
    write_text("NUL", "text");
}

enum { KILLED = 42 };

static dunnage_status die_halfway(void *context, dn_file_writer *writer)
{
    (void)context;
    DN_TRY(dn_file_append(writer, (dn_bytes){"half", 4}));
    TerminateProcess(GetCurrentProcess(), KILLED);
    return DUNNAGE_OK;
}

static void a_process_killed_while_writing_leaves_nothing(void **state)
{
    (void)state;
    char self[MAX_PATH];
    GetModuleFileNameA(NULL, self, sizeof self);
    assert_ok(dn_folder_create("empty"));
    assert_int_equal(_spawnl(_P_WAIT, self, "test", "empty/file", NULL), KILLED);
    /* The system closes a process's files a moment after it has ended. */
    for (int turn = 0; turn < 3000 && count_entries("empty"); turn++)
        Sleep(10);
    assert_int_equal(count_entries("empty"), 0);
}

int main(int argc, char **argv)
{
    if (argc > 1)
        return dn_file_produce(argv[1], die_halfway, NULL);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_reach_the_system_as_utf16),
        cmocka_unit_test(both_separators_and_every_root_are_known),
        cmocka_unit_test(a_model_names_no_file_outside_its_folder),
        cmocka_unit_test(a_file_that_another_program_holds_is_kept),
        cmocka_unit_test(a_device_is_written_in_place),
        cmocka_unit_test(a_process_killed_while_writing_leaves_nothing),
    };
    return cmocka_run_group_tests(tests, enter_fresh_folder, leave_fresh_folder);
}
