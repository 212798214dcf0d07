#include "base/status.h"
#include "formats/text.h"

dunnage_status dn_file_check_pointer(dn_bytes file)
{
    if (dn_text_starts_with(file, "version https://git-lfs"))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is a Git LFS pointer; run 'git lfs pull'");
    if (dn_text_starts_with(file, "/annex/objects/"))
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is a git-annex pointer; run 'git annex get'");
    return DUNNAGE_OK;
}

dunnage_status dn_file_check_kind(dn_bytes file)
{
    static const struct {
        const char *start, *what;
    } others[] = {
        {"PK\3\4", "a zip archive, such as a PyTorch checkpoint or an .npz"},
        {"\x1f\x8b\x08", "compressed with gzip; unpack it first"},
        {"<!DOCTYPE", "a web page; download the raw file instead"},
        {"<!doctype", "a web page; download the raw file instead"},
        {"<html", "a web page; download the raw file instead"},
    };

    if (file.size == 0)
        return DN_FAIL(DUNNAGE_BAD_FILE, "the file is empty");
    for (size_t i = 0; i < DN_COUNT_OF(others); i++) {
        if (dn_text_starts_with(file, others[i].start))
            return DN_FAIL(DUNNAGE_BAD_FILE, "the file is %s", others[i].what);
    }
    return dn_file_check_pointer(file);
}
