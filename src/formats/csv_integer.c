/* Whole numbers in the spellings of many countries. Only one that has a single reading is taken. */
#include "base/integer.h"
#include "formats/csv.h"

#include <ctype.h>
#include <string.h>

static const char not_whole[] = "is not a whole number";

typedef struct decimal_number {
    int64_t value;
    bool overflowed;
} decimal_number;

/* Appends the digits at `*at` to the number, and counts them. */
static size_t take_digits(const char **at, int base, decimal_number *n)
{
    size_t count = 0;
    for (; base == 16 ? isxdigit((unsigned char)**at) : isdigit((unsigned char)**at); count++) {
        const int c = tolower((unsigned char)*(*at)++), digit = c <= '9' ? c - '0' : c - 'a' + 10;
        n->overflowed |=
            !DN_MUL_FITS(n->value, base, &n->value) || !DN_ADD_FITS(n->value, digit, &n->value);
    }
    return count;
}

static bool take(const char **at, const char *text)
{
    const bool found = strncmp(*at, text, strlen(text)) == 0;
    *at += found ? strlen(text) : 0;
    return found;
}

/* The mark between thousands, if `at` has one with three digits after it. */
static const char *group_mark_at(const char *at)
{
    /* The last three are a no-break space, a narrow one and a right quote. */
    static const char *const marks[] = {
        ",", ".", " ", "'", "_", "\xa0", "\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x99",
    };
    for (size_t i = 0; *at && i < DN_COUNT_OF(marks); i++) {
        const char *after = at;
        if (take(&after, marks[i]) && strspn(after, "0123456789") == 3)
            return marks[i];
    }
    return NULL;
}

static const char *take_decimal(const char **at, char delimiter, decimal_number *n)
{
    const size_t leading = take_digits(at, 10, n);
    if (!leading)
        return not_whole;

    const char *mark = leading <= 3 && n->value ? group_mark_at(*at) : NULL;
    size_t groups = 0;
    for (; mark && group_mark_at(*at) == mark; groups++) {
        take(at, mark);
        take_digits(at, 10, n);
    }
    const bool has_fraction = (**at == '.' || **at == ',') && (!mark || *mark != **at);
    if (has_fraction)
        *at += 1 + strspn(*at + 1, "0");

    /* Where commas part the cells, the decimal mark is a point. */
    if (groups == 1 && !has_fraction && (*mark == '.' || (*mark == ',' && delimiter != ',')))
        return "could be thousands or a fraction; write its digits alone";
    return NULL;
}

/* A spreadsheet shows a long number as 1.05E+06, and saves no more digits than it shows. Someone
 * who types 1e6 means just that. */
static const char *take_scientific(const char **at, decimal_number *n)
{
    decimal_number exponent = {0};
    const bool has_digits = take_digits(at, 10, n);
    const size_t decimals = take(at, ".") || take(at, ",") ? take_digits(at, 10, n) : 0;
    const bool is_shown = take(at, "E+") || take(at, "e+");
    if (!has_digits || !(is_shown || take(at, "E") || take(at, "e")) ||
        !take_digits(at, 10, &exponent) || exponent.overflowed)
        return not_whole;

    int64_t zeros = exponent.value - (int64_t)decimals;
    if (zeros > 0 && is_shown)
        return "may have been rounded by a spreadsheet; write all of its digits";
    for (; zeros > 0 && n->value && !n->overflowed; zeros--)
        n->overflowed = !DN_MUL_FITS(n->value, 10, &n->value);
    for (; zeros < 0 && n->value % 10 == 0; zeros++)
        n->value /= 10;
    return zeros < 0 ? not_whole : NULL;
}

const char *dn_csv_integer(const char *cell, char delimiter, int64_t *value)
{
    const char *at = cell + strspn(cell, " '"); /* A spreadsheet marks text with an apostrophe. */
    if (!*at)
        return "is empty";
    const bool negative = take(&at, "-") || take(&at, "\xe2\x88\x92");
    if (!negative)
        take(&at, "+");

    decimal_number n = {0};
    const char *problem;
    if (take(&at, "0x") || take(&at, "0X"))
        problem = take_digits(&at, 16, &n) ? NULL : not_whole;
    else if (strpbrk(at, "eE"))
        problem = take_scientific(&at, &n);
    else
        problem = take_decimal(&at, delimiter, &n);

    if (problem || at[strspn(at, " ")])
        return problem ? problem : not_whole;
    if (n.overflowed)
        return "is too large";
    *value = negative ? -n.value : n.value;
    return NULL;
}
