/* What holds of files on every system. Each test has a folder of its own. */
#include "support/files.h"

#include "base/file.h"
#include "base/path.h"

#include <string.h>
#include <unistd.h>

/* Of two, three and four bytes, which no one code page holds. */
#define FOREIGN "ñ-模型-🦙"

static char large[3 << 20]; /* Enough to be mapped. */

static void write_large(const char *path)
{
    for (size_t i = 0; i < sizeof large; i++)
        large[i] = (char)(i % 251);
    assert_ok(dn_file_write(path, 1, &(dn_bytes){large, sizeof large}));
}

static void assert_still_large(const dn_file *file)
{
    char end[100];
    assert_true(file->mapped);
    assert_int_equal(file->size, sizeof large);
    assert_memory_equal(file->data, large, sizeof large);
    const dn_file_reader reader = dn_file_reader_open(file);
    assert_ok(dn_file_read(&reader, sizeof large - sizeof end, sizeof end, end));
    dn_file_reader_close(&reader);
    assert_memory_equal(end, large + sizeof large - sizeof end, sizeof end);
    assert_ok(dn_file_check_unchanged(file));
}

static void parts_are_written_in_order_and_as_they_are(void **state)
{
    (void)state;
    assert_ok(dn_file_write("file", 0, NULL));
    assert_file_holds("file", "");
    assert_ok(dn_file_write("file", 2, (dn_bytes[]){{"a\n", 2}, {"\r\n\x1az", 4}}));
    assert_file_holds("file", "a\n\r\n\x1az");
    assert_int_equal(count_entries("."), 1);
}

static void paths_are_utf8(void **state)
{
    (void)state;
    assert_ok(dn_folder_create(FOREIGN "/" FOREIGN));
    write_text(FOREIGN "/b" FOREIGN, "old");
    write_text(FOREIGN "/b" FOREIGN, "new");
    write_text(FOREIGN "/.hidden", "");
    write_large(FOREIGN "/a" FOREIGN);
    assert_file_holds(FOREIGN "/b" FOREIGN, "new");

    dn_listing names;
    assert_ok(dn_folder_list(FOREIGN, &names));
    assert_int_equal(names.count, 3);
    assert_string_equal(names.items[0], "a" FOREIGN);
    assert_string_equal(names.items[1], "b" FOREIGN);
    assert_string_equal(names.items[2], FOREIGN);
    dn_listing_free(&names);

    dn_file file;
    assert_ok(dn_file_open_below(FOREIGN "/b" FOREIGN, "a" FOREIGN, &file));
    assert_still_large(&file);
    dn_file_close(&file);
}

static void paths_may_be_long(void **state)
{
    (void)state;
    char path[1000];
    memset(path, 'n', sizeof path);
    for (size_t i = 200; i < sizeof path; i += 200)
        path[i] = '/';
    path[800] = path[sizeof path - 1] = '\0';
    assert_ok(dn_folder_create(path));
    path[800] = '/';
    write_text(path, "old");
    write_text(path, "new");
    assert_file_holds(path, "new");
}

static void a_small_file_keeps_its_bytes_when_truncated(void **state)
{
    (void)state;
    static char bytes[1 << 20];
    memset(bytes, 'x', sizeof bytes);
    assert_ok(dn_file_write("file", 1, &(dn_bytes){bytes, sizeof bytes}));
    dn_file file;
    assert_ok(dn_file_open("file", &file));
    assert_int_equal(truncate("file", 0), 0);
    assert_int_equal(file.size, sizeof bytes);
    assert_memory_equal(file.data, bytes, sizeof bytes);
    assert_fails(dn_file_check_unchanged(&file), DUNNAGE_IO_ERROR, "file has changed");
    dn_file_close(&file);
}

static void a_mapped_file_keeps_its_bytes_when_replaced(void **state)
{
    (void)state;
    write_large("file");
    dn_file file;
    assert_ok(dn_file_open("file", &file));
    assert_still_large(&file);
    write_text("file", "new");
    assert_file_holds("file", "new");
    assert_still_large(&file);
    dn_file_close(&file);
    assert_int_equal(count_entries("."), 1);
}

static dunnage_status give_up_halfway(void *context, dn_file_writer *writer)
{
    assert_ok(dn_file_append(writer, (dn_bytes){"half", 4}));
    assert_file_holds(context, "old");
    return DN_FAIL(DUNNAGE_UNSUPPORTED, "gave up");
}

static void the_old_file_stays_until_the_new_is_whole(void **state)
{
    (void)state;
    write_text("file", "old");
    assert_fails(dn_file_produce("file", give_up_halfway, "file"), DUNNAGE_UNSUPPORTED, "gave up");
    assert_file_holds("file", "old");
    assert_int_equal(count_entries("."), 1);
}

static void failures_name_the_path_and_the_cause(void **state)
{
    (void)state;
    dn_file file;
    dn_listing names;
    assert_fails(dn_file_open("a", &file), DUNNAGE_IO_ERROR, "cannot open a: No such file");
    assert_fails(dn_file_write("a/b", 0, NULL), DUNNAGE_IO_ERROR, "cannot write a/b: No such file");
    assert_fails(dn_folder_list("a", &names), DUNNAGE_IO_ERROR, "cannot list a: No such file");
    assert_ok(dn_folder_create("a/b/"));
    assert_fails(dn_file_open("a/b", &file), DUNNAGE_IO_ERROR, "a/b: Is a directory");
    assert_fails(dn_file_write("a/b", 0, NULL), DUNNAGE_IO_ERROR, "a/b: Is a directory");
    assert_fails(dn_file_open_below("a/b/model", "../c", &file), DUNNAGE_BAD_FILE, "not below");
}

static bool are_one(const char *a, const char *b)
{
    dn_path_identity first, second;
    assert_true(dn_path_identify(a, &first) && dn_path_identify(b, &second));
    return strcmp(first.text, second.text) == 0;
}

static void a_file_is_known_by_any_path_even_before_it_exists(void **state)
{
    (void)state;
    write_text("file", "");
    write_text("other", "");
    assert_true(are_one("file", "./new/../file"));
    assert_false(are_one("file", "other"));
    assert_true(are_one("new/a", "./new//b/../a"));
    assert_false(are_one("new/a", "new/b"));
    assert_false(are_one("/absent-a", "absent-a"));
}

static void a_folder_has_one_lock(void **state)
{
    (void)state;
    const dn_handle first = dn_system_open(".", DN_TO_LOCK),
                    second = dn_system_open(".", DN_TO_LOCK);
    assert_true(first != DN_NO_HANDLE && second != DN_NO_HANDLE);
    assert_true(dn_system_lock(first));
    assert_false(dn_system_lock(second));
    dn_system_unlock(first);
    assert_true(dn_system_lock(second));
    assert_true(dn_system_close(first) && dn_system_close(second));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, enter_fresh_folder, leave_fresh_folder)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(parts_are_written_in_order_and_as_they_are),
        TEST(paths_are_utf8),
        TEST(paths_may_be_long),
        TEST(a_small_file_keeps_its_bytes_when_truncated),
        TEST(a_mapped_file_keeps_its_bytes_when_replaced),
        TEST(the_old_file_stays_until_the_new_is_whole),
        TEST(failures_name_the_path_and_the_cause),
        TEST(a_file_is_known_by_any_path_even_before_it_exists),
        TEST(a_folder_has_one_lock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
