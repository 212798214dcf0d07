/* Links, modes and signals. */
#include "support/files.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

static void parts_are_written_in_order_also_through_a_link(void **state)
{
    (void)state;
    assert_ok(dn_file_write("file", 0, NULL));
    assert_file_holds("file", "");
    assert_int_equal(symlink("file", "link"), 0);
    assert_ok(dn_file_write("link", 2, (dn_bytes[]){{"ab", 2}, {"cde", 3}}));
    assert_file_holds("file", "abcde");
    assert_int_equal(unlink("link"), 0);
    assert_int_equal(unlink("file"), 0);
}

static void a_failed_write_keeps_the_old_file(void **state)
{
    (void)state;
    assert_ok(dn_file_write("file", 1, &(dn_bytes){"old", 3}));
    struct rlimit usual;
    getrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, usual.rlim_max});
    const dunnage_status status = dn_file_write("file", 1, &(dn_bytes){"too long", 8});
    setrlimit(RLIMIT_FSIZE, &usual);
    assert_fails(status, DUNNAGE_IO_ERROR, "cannot write file");
    assert_file_holds("file", "old");
    assert_int_equal(unlink("file"), 0);
}

static void a_process_killed_while_writing_leaves_nothing(void **state)
{
    (void)state;
    assert_ok(dn_folder_create("empty"));
    const int probe = open("empty", O_WRONLY | O_TMPFILE, 0600);
    if (probe < 0) {
        rmdir("empty");
        skip();
    }
    close(probe);
    const pid_t child = fork();
    if (child == 0) {
        signal(SIGXFSZ, SIG_DFL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){4, 4});
        _exit(dn_file_write("empty/file", 1, &(dn_bytes){"too long", 8}));
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(WIFSIGNALED(status));
    assert_int_equal(rmdir("empty"), 0);
}

static void a_private_file_of_the_longest_name_stays_private(void **state)
{
    (void)state;
    char name[NAME_MAX + 1] = {0};
    memset(name, 'n', NAME_MAX);
    assert_ok(dn_file_write(name, 1, &(dn_bytes){"old", 3}));
    assert_int_equal(chmod(name, 0600), 0);
    assert_ok(dn_file_write(name, 1, &(dn_bytes){"new", 3}));
    assert_file_holds(name, "new");
    struct stat facts;
    assert_int_equal(stat(name, &facts), 0);
    assert_int_equal(facts.st_mode & 0777, 0600);
    assert_int_equal(unlink(name), 0);
}

static void no_draft_is_left_behind(void **state)
{
    (void)state;
    assert_int_equal(count_entries("."), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(parts_are_written_in_order_also_through_a_link),
        cmocka_unit_test(a_failed_write_keeps_the_old_file),
        cmocka_unit_test(a_process_killed_while_writing_leaves_nothing),
        cmocka_unit_test(a_private_file_of_the_longest_name_stays_private),
        cmocka_unit_test(no_draft_is_left_behind),
    };
    return cmocka_run_group_tests(tests, enter_fresh_folder, leave_fresh_folder);
}
