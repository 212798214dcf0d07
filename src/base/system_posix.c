/* system.h for POSIX. What only Linux has is used where it is found. */
#include "base/system.h"

#include "base/integer.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { NANOSECONDS = 1000000000, STACK_BYTES = 8 << 20, HUGE_PAGE = 2 << 20, MOST_LINKS = 40 };

static_assert(PATH_MAX <= DN_PATH_BYTES, "realpath may write PATH_MAX bytes");

dunnage_status dn_system_fail(const char *verb, const char *path)
{
    const dunnage_status status = errno == ENOMEM ? DUNNAGE_OUT_OF_MEMORY : DUNNAGE_IO_ERROR;
    return DN_FAIL(status, "cannot %s %s: %s", verb, path, strerror(errno));
}

/* ---- The process and the machine ---- */

uint32_t dn_system_process(void)
{
    return (uint32_t)getpid();
}

int dn_system_variable(const char *name, char value[DN_PATH_BYTES])
{
    const char *found = getenv(name);
    return found ? snprintf(value, DN_PATH_BYTES, "%s", found) : -1;
}

int dn_system_cache_folder(char path[DN_PATH_BYTES])
{
    const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (chosen && *chosen == '/')
        return snprintf(path, DN_PATH_BYTES, "%s", chosen);
    return home && *home ? snprintf(path, DN_PATH_BYTES, "%s/.cache", home) : -1;
}

uint64_t dn_clock_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * NANOSECONDS + (uint64_t)now.tv_nsec;
}

/* The control group's "QUOTA PERIOD", in whole cores; 0 where there is none. */
static int64_t quota_in_cores(void)
{
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (!file)
        return 0;
    char line[64], *rest;
    const bool read = fgets(line, sizeof line, file);
    fclose(file);
    if (!read)
        return 0;
    const int64_t quota = strtoll(line, &rest, 10), period = strtoll(rest, NULL, 10);
    return quota > 0 && period > 0 ? dn_divide_up(quota, period) : 0;
}

static int64_t allowed_cores(void)
{
#ifdef CPU_COUNT
    cpu_set_t allowed;
    if (!sched_getaffinity(0, sizeof allowed, &allowed))
        return CPU_COUNT(&allowed);
#endif
    return sysconf(_SC_NPROCESSORS_ONLN);
}

int dn_usable_cores(void)
{
    const int64_t cores = allowed_cores();
    const int64_t quota = quota_in_cores();
    return (int)(quota > 0 && quota < cores ? quota : DN_MAX(cores, 1));
}

void dn_processor_name(char *name, size_t size)
{
    static const char key[] = "model name";
    snprintf(name, size, "CPU");
    FILE *file = fopen("/proc/cpuinfo", "re");
    if (!file)
        return;
    for (char line[256]; fgets(line, sizeof line, file);) {
        const char *value = strstr(line, ": ");
        if (value && !strncmp(line, key, strlen(key))) {
            snprintf(name, size, "%.*s", (int)strcspn(value + 2, "\n"), value + 2);
            break;
        }
    }
    fclose(file);
}

/* ---- Memory ---- */

static uint64_t page_size(void)
{
    return (uint64_t)sysconf(_SC_PAGESIZE);
}

dunnage_status dn_pages_map(uint64_t size, uint8_t **pages)
{
    /* Only aligned addresses get huge pages, so map more than is needed and trim both ends. */
    const uint64_t slack = size >= HUGE_PAGE ? HUGE_PAGE : 0;
    const uint64_t kept = dn_round_up(size, page_size());
    uint8_t *start = MAP_FAILED;
    if (kept <= SIZE_MAX - slack)
        start = mmap(NULL, kept + slack, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (start == MAP_FAILED)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "the system refused %" PRIu64 " bytes of memory",
                       size);

    if (slack) {
        const uint64_t before = dn_round_up((uintptr_t)start, HUGE_PAGE) - (uintptr_t)start;
        if (before)
            munmap(start, before);
        start += before;
        munmap(start + kept, slack - before);
#ifdef MADV_HUGEPAGE
        madvise(start, kept, MADV_HUGEPAGE);
#endif
    }
    *pages = start;
    return DUNNAGE_OK;
}

void dn_pages_unmap(uint8_t *pages, uint64_t size)
{
    munmap(pages, size);
}

uint64_t dn_pages_installed(void)
{
    return (uint64_t)sysconf(_SC_PHYS_PAGES) * page_size();
}

void *dn_aligned_allocate(size_t alignment, size_t size)
{
    return aligned_alloc(alignment, size);
}

void dn_aligned_free(void *memory)
{
    free(memory);
}

/* ---- Threads ---- */

void dn_mutex_init(dn_mutex *mutex)
{
    pthread_mutex_init(mutex, NULL);
}

void dn_mutex_destroy(dn_mutex *mutex)
{
    pthread_mutex_destroy(mutex);
}

void dn_mutex_lock(dn_mutex *mutex)
{
    pthread_mutex_lock(mutex);
}

void dn_mutex_unlock(dn_mutex *mutex)
{
    pthread_mutex_unlock(mutex);
}

void dn_condition_init(dn_condition *condition)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(condition, &attributes);
    pthread_condattr_destroy(&attributes);
}

void dn_condition_destroy(dn_condition *condition)
{
    pthread_cond_destroy(condition);
}

void dn_condition_wait(dn_condition *condition, dn_mutex *mutex)
{
    pthread_cond_wait(condition, mutex);
}

bool dn_condition_wait_until(dn_condition *condition, dn_mutex *mutex, uint64_t deadline)
{
    if (deadline == DN_NEVER)
        return !pthread_cond_wait(condition, mutex);
    const struct timespec until = {(time_t)(deadline / NANOSECONDS),
                                   (long)(deadline % NANOSECONDS)};
    return !pthread_cond_timedwait(condition, mutex, &until);
}

void dn_condition_signal(dn_condition *condition)
{
    pthread_cond_signal(condition);
}

void dn_condition_broadcast(dn_condition *condition)
{
    pthread_cond_broadcast(condition);
}

void dn_once_run(dn_once *once, void (*run)(void))
{
    pthread_once(once, run);
}

bool dn_thread_key_create(dn_thread_key *key)
{
    return !pthread_key_create(key, free);
}

bool dn_thread_key_set(dn_thread_key key, void *memory)
{
    return !pthread_setspecific(key, memory);
}

void *dn_thread_key_get(dn_thread_key key)
{
    return pthread_getspecific(key);
}

dunnage_status dn_thread_start(void *(*run)(void *context), void *context, dn_thread *thread)
{
    /* Signals are the application's to handle, on its own threads. Faults must still arrive. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < DN_COUNT_OF(faults); i++)
        sigdelset(&blocked, faults[i]);

    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    const int error = pthread_create(thread, &attributes, run, context);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    if (error)
        return DN_FAIL(DUNNAGE_OUT_OF_MEMORY, "cannot start a thread: %s", strerror(error));
    return DUNNAGE_OK;
}

void dn_thread_join(dn_thread thread)
{
    pthread_join(thread, NULL);
}

void dn_thread_detach(dn_thread thread)
{
    pthread_detach(thread);
}

dn_thread dn_thread_self(void)
{
    return pthread_self();
}

bool dn_thread_equal(dn_thread a, dn_thread b)
{
    return pthread_equal(a, b);
}

void dn_thread_yield(void)
{
    sched_yield();
}

void dn_thread_sleep(uint32_t nanoseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

/* ---- Paths ---- */

const char dn_system_separators[] = "/";

size_t dn_system_root_length(const char *path)
{
    return *path == '/';
}

bool dn_system_resolve(const char *path, char resolved[DN_PATH_BYTES])
{
    return realpath(path, resolved);
}

/* The root is "". */
bool dn_system_foresee(const char *path, char resolved[DN_PATH_BYTES])
{
    char rest[PATH_MAX], target[PATH_MAX];
    *resolved = '\0';
    if (snprintf(rest, sizeof rest, "%s", path) >= PATH_MAX ||
        (*path != '/' && !getcwd(resolved, PATH_MAX)))
        return false;
    int links = 0;
    for (char *next = rest; next;) {
        const char *name = strsep(&next, "/");
        const size_t length = strlen(resolved);
        if (strcmp(name, "..") == 0 && length)
            *strrchr(resolved, '/') = '\0';
        if (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0)
            continue;
        if (length + 1 + strlen(name) >= PATH_MAX)
            return false;
        sprintf(resolved + length, "/%s", name);

        const ssize_t size = readlink(resolved, target, sizeof target);
        if (size <= 0)
            continue;
        if (++links > MOST_LINKS || (size_t)size + 1 + (next ? strlen(next) : 0) >= PATH_MAX)
            return false;
        sprintf(target + size, "/%s", next ? next : "");
        resolved[*target == '/' ? 0 : length] = '\0';
        next = memcpy(rest, target, strlen(target) + 1);
    }
    return true;
}

static dn_facts facts_of(const struct stat *found)
{
    const mode_t mode = found->st_mode;
    return (dn_facts){
        .kind = S_ISREG(mode)   ? DN_PATH_FILE
                : S_ISDIR(mode) ? DN_PATH_FOLDER
                                : DN_PATH_STREAM,
        .volume = found->st_dev,
        .number = found->st_ino,
        .size = (uint64_t)found->st_size,
        .written = {found->st_mtim.tv_sec, found->st_mtim.tv_nsec},
        .permissions = mode & 0777,
    };
}

bool dn_system_describe(const char *path, dn_facts *facts)
{
    struct stat found;
    if (stat(path, &found))
        return false;
    *facts = facts_of(&found);
    return true;
}

bool dn_system_rename(const char *from, const char *to)
{
    return !rename(from, to);
}

void dn_system_remove(const char *path)
{
    remove(path);
}

bool dn_system_create_folder(const char *path)
{
    return !mkdir(path, 0777) || errno == EEXIST;
}

dunnage_status dn_system_list(const char *folder, dn_name_visitor *visit, void *context)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return dn_system_fail("list", folder);
    dunnage_status status = DUNNAGE_OK;
    while (!status) {
        errno = 0;
        const struct dirent *entry = readdir(entries);
        if (!entry && !errno)
            break;
        status = entry ? visit(context, entry->d_name) : dn_system_fail("list", folder);
    }
    closedir(entries);
    return status;
}

/* ---- Open files ---- */

/* The file has no name until it is kept. */
static int create_tentative(const char *path)
{
#ifdef O_TMPFILE
    char folder[DN_PATH_BYTES];
    snprintf(folder, sizeof folder, "%.*s.", (int)(dn_path_name(path) - path), path);
    return open(folder, O_WRONLY | O_CLOEXEC | O_TMPFILE, 0666);
#else
    (void)path;
    errno = ENOTSUP;
    return -1;
#endif
}

dn_handle dn_system_open(const char *path, dn_opening how)
{
    static const int flags[] = {
        [DN_TO_READ] = O_RDONLY,  [DN_TO_READ_AT_ONCE] = O_RDONLY | O_NONBLOCK,
        [DN_TO_WRITE] = O_WRONLY, [DN_TO_CREATE] = O_WRONLY | O_CREAT | O_EXCL,
        [DN_TO_LOCK] = O_RDONLY,
    };
    if (how == DN_TO_CREATE_TENTATIVE)
        return create_tentative(path);
    return open(path, flags[how] | O_CLOEXEC, 0666);
}

bool dn_system_keep(dn_handle file, const char *path)
{
    char self[32];
    snprintf(self, sizeof self, "/proc/self/fd/%d", (int)file);
    return !linkat(AT_FDCWD, self, AT_FDCWD, path, AT_SYMLINK_FOLLOW);
}

bool dn_system_close(dn_handle file)
{
    return !close((int)file);
}

bool dn_system_describe_open(dn_handle file, dn_facts *facts)
{
    struct stat found;
    if (fstat((int)file, &found))
        return false;
    *facts = facts_of(&found);
    return true;
}

void dn_system_copy_permissions(dn_handle file, const char *path, const dn_facts *facts)
{
    (void)path;
    fchmod((int)file, facts->permissions);
}

int64_t dn_system_read(dn_handle file, size_t size, void *to)
{
    ssize_t got;
    do
        got = read((int)file, to, size);
    while (got < 0 && errno == EINTR);
    return got;
}

int64_t dn_system_read_at(dn_handle file, uint64_t offset, size_t size, void *to)
{
    ssize_t got;
    do
        got = pread((int)file, to, size, (off_t)offset);
    while (got < 0 && errno == EINTR);
    return got;
}

int64_t dn_system_write(dn_handle file, dn_bytes bytes)
{
    ssize_t put;
    do
        put = write((int)file, bytes.data, bytes.size);
    while (put < 0 && errno == EINTR);
    return put;
}

const void *dn_system_map(dn_handle file, size_t size)
{
    const void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, (int)file, 0);
    return data == MAP_FAILED ? NULL : data;
}

void dn_system_unmap(const void *data, size_t size)
{
    munmap((void *)data, size);
}

bool dn_system_lock(dn_handle folder)
{
    return flock((int)folder, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

void dn_system_unlock(dn_handle folder)
{
    flock((int)folder, LOCK_UN);
}
