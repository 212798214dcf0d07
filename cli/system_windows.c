#include "cli.h"
#include "system.h"

#include <fcntl.h>
#include <io.h>
#include <stdlib.h>

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static SRWLOCK lock = SRWLOCK_INIT;
static void (*report_fault)(const void *address);
static UINT usual_code_page;

bool cli_errors_go_to_terminal(void)
{
    const HANDLE errors = GetStdHandle(STD_ERROR_HANDLE);
    DWORD mode;
    return GetConsoleMode(errors, &mode) &&
           SetConsoleMode(errors, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

void cli_write_error_now(const char *text, size_t size)
{
    WriteFile(GetStdHandle(STD_ERROR_HANDLE), text, (DWORD)size, &(DWORD){0}, NULL);
}

void cli_lock(void)
{
    AcquireSRWLockExclusive(&lock);
}

void cli_unlock(void)
{
    ReleaseSRWLockExclusive(&lock);
}

/* Windows lets no one truncate a mapped file, but its disk or its server may go. */
static LONG CALLBACK handle_exception(EXCEPTION_POINTERS *exception)
{
    const EXCEPTION_RECORD *record = exception->ExceptionRecord;
    if (record->ExceptionCode == EXCEPTION_IN_PAGE_ERROR)
        report_fault((const void *)record->ExceptionInformation[1]);
    return EXCEPTION_CONTINUE_SEARCH;
}

void cli_catch_file_faults(void (*report)(const void *address))
{
    report_fault = report;
    AddVectoredExceptionHandler(false, handle_exception);
}

static char *as_utf8(const wchar_t *wide)
{
    const int size = WideCharToMultiByte(CP_UTF8, 0, wide, -1, NULL, 0, NULL, NULL);
    char *text = cli_allocate((size_t)size);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, size, NULL, NULL);
    return text;
}

/* The console is the shell's, and outlasts the command. */
static void restore_code_page(void)
{
    fflush(NULL);
    SetConsoleOutputCP(usual_code_page);
}

int wmain(int argc, wchar_t **wide);

int wmain(int argc, wchar_t **wide)
{
    usual_code_page = GetConsoleOutputCP();
    if (SetConsoleOutputCP(CP_UTF8))
        atexit(restore_code_page);
    _setmode(_fileno(stdout), _O_BINARY); /* The same bytes as elsewhere. */

    char **argv = cli_allocate(((size_t)argc + 1) * sizeof *argv);
    for (int i = 0; i < argc; i++)
        argv[i] = as_utf8(wide[i]);
    argv[argc] = NULL;
    return cli_main(argc, argv);
}
