#include "base/status.h"
#include "formats/text.h"

dunnage_status dn_file_check_mistakes(dn_bytes file)
{
    static const struct {
        const char *start, *what;
    } mistakes[] = {
        {"version https://git-lfs", "a Git LFS pointer, not its content; run 'git lfs pull'"},
        {"/annex/objects/", "a git-annex pointer, not its content; run 'git annex get'"},
        {"PK\3\4", "a zip archive, such as a PyTorch checkpoint or an .npz"},
        {"\x1f\x8b\x08", "compressed with gzip; unpack it first"},
        {"<!DOCTYPE", "a web page; download the raw file instead"},
        {"<!doctype", "a web page; download the raw file instead"},
        {"<html", "a web page; download the raw file instead"},
    };

    if (file.size == 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is empty");
    for (size_t i = 0; i < DN_COUNT_OF(mistakes); i++) {
        if (dn_text_starts_with(file, mistakes[i].start))
            return DN_FAIL(DUNNAGE_BAD_FILE, "the file is %s", mistakes[i].what);
    }
    return DUNNAGE_OK;
}
