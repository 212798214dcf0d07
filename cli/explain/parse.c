/* Steps as people write them in Python: [:, 0], reshape(2, -1), .T, and without the brackets that a
 * shell needs quoted, reshape=2x-1. */
#include "commands.h"
#include "explain.h"

#include <ctype.h>
#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

typedef struct step_reader {
    const char *text, *next;
    const char *problem; /* The first one. */
} step_reader;

static bool refuse(step_reader *from, const char *problem)
{
    from->problem = from->problem ? from->problem : problem;
    return false;
}

static bool take(step_reader *from, const char *token)
{
    from->next += strspn(from->next, " ");
    const bool found = strncmp(from->next, token, strlen(token)) == 0;
    from->next += found ? strlen(token) : 0;
    return found;
}

static bool take_number(step_reader *from, int64_t *number)
{
    from->next += strspn(from->next, " ");
    if (!isdigit((unsigned char)from->next[*from->next == '-']))
        return false;
    char *end;
    errno = 0;
    *number = strtoll(from->next, &end, 10);
    if (errno)
        return refuse(from, "a number that fits 64 bits");
    from->next = end;
    return true;
}

static bool append_number(step_reader *from, explain_step *step)
{
    int64_t number;
    if (!take_number(from, &number))
        return false;
    if (step->count == EXPLAIN_MOST_NUMBERS)
        return refuse(from, "at most 1024 numbers");
    step->numbers[step->count++] = number;
    return true;
}

static size_t word_length(const char *text)
{
    size_t length = 0;
    while (isalpha((unsigned char)text[length]) || text[length] == '_' ||
           (length && isdigit((unsigned char)text[length])))
        length++;
    return length;
}

/* ---- Subscripts ---- */

static bool take_bound(step_reader *from, int64_t *bound)
{
    return !take(from, "None") && take_number(from, bound);
}

static bool read_subscript(step_reader *from, explain_step *step, explain_subscript *subscript)
{
    *subscript = (explain_subscript){.kind = EXPLAIN_SLICE, .step = 1};
    if (take(from, "...")) {
        subscript->kind = EXPLAIN_ELLIPSIS;
        return true;
    }
    if (take(from, "[")) {
        subscript->kind = EXPLAIN_LIST;
        while (append_number(from, step) && take(from, ","))
            continue;
        return take(from, "]") || refuse(from, "a position or ']'");
    }
    const bool none = take(from, "None") || take(from, "np.newaxis") || take(from, "newaxis");
    const bool has_start = !none && take_number(from, &subscript->start);
    if (!take(from, ":")) {
        subscript->kind = none ? EXPLAIN_NEW_AXIS : EXPLAIN_POSITION;
        return none || has_start || refuse(from, "a position, a slice, a list, None or ...");
    }
    const bool has_end = take_bound(from, &subscript->end);
    if (take(from, ":"))
        take_bound(from, &subscript->step);
    if (!has_start)
        subscript->start = subscript->step > 0 ? 0 : -1;
    if (!has_end)
        subscript->end = subscript->step > 0 ? INT64_MAX : INT64_MIN;
    return true;
}

static bool read_subscripts(step_reader *from, explain_step *step)
{
    step->op = &explain_indexing;
    do {
        if (step->subscript_count && take(from, "]"))
            return true;
        if (step->subscript_count == EXPLAIN_MOST_SUBSCRIPTS)
            return refuse(from, "fewer subscripts");
        if (!read_subscript(from, step, &step->subscripts[step->subscript_count++]))
            return false;
    } while (take(from, ","));
    return take(from, "]") || refuse(from, "',' or ']'");
}

/* ---- Arguments ---- */

static bool read_axis(step_reader *from, explain_step *step)
{
    int64_t axis;
    if (!take_number(from, &axis) || axis < INT_MIN || axis > INT_MAX)
        return refuse(from, "an axis");
    step->has_axis = true;
    step->axis = (int)axis;
    return true;
}

static bool read_word(step_reader *from, explain_step *step)
{
    const size_t length = word_length(from->next);
    if (!length || !step->op || !step->op->takes_word || *step->word)
        return refuse(from, "a whole number");
    snprintf(step->word, sizeof step->word, "%.*s", (int)length, from->next);
    from->next += length;
    return true;
}

static bool read_argument(step_reader *from, explain_step *step)
{
    if (append_number(from, step)) {
        if (!take(from, "x"))
            take(from, "×");
        return true;
    }
    if (take(from, "axis=") || take(from, "dim=") || take(from, "axes=") || take(from, "dims="))
        return !step->op || !step->op->takes_axis || read_axis(from, step);
    return take(from, "mode=") || take(from, "torch.") || take(from, "np.") ||
           read_word(from, step);
}

/* To the bracket that closes the first if there is one, and else to the end. Inner ones only group
 * what has one meaning without them. */
static bool read_arguments(step_reader *from, explain_step *step, bool bracketed)
{
    int depth = 0;
    do {
        from->next += strspn(from->next, " ,'\"");
        if (!*from->next)
            return depth == 0 || refuse(from, "a closing bracket");
        if (take(from, "(") || take(from, "["))
            depth++;
        else if (depth && (take(from, ")") || take(from, "]")))
            depth--;
        else if (!read_argument(from, step))
            return false;
    } while ((depth || !bracketed) && !from->problem);
    return !from->problem;
}

/* ---- Steps ---- */

static bool is_among(const char *names, const char *name, size_t length)
{
    for (const char *at = names; at && *at; at += strspn(at, " ")) {
        const size_t own = strcspn(at, " ");
        if (own == length && strncasecmp(at, name, length) == 0)
            return true;
        at += own;
    }
    return false;
}

static const explain_op *find_op(const char *name, size_t length)
{
    const explain_op *const tables[] = {explain_views, explain_moves, NULL};
    for (const explain_op *const *table = tables; *table; table++) {
        for (const explain_op *op = *table; op->name; op++) {
            if (is_among(op->name, name, length) || is_among(op->other_names, name, length))
                return op;
        }
    }
    return NULL;
}

static bool read_step(step_reader *from, explain_step *step)
{
    if (take(from, "["))
        return read_subscripts(from, step);
    const size_t length = word_length(from->next);
    step->op = find_op(from->next, length);
    if (!step->op)
        return refuse(from, length ? "a known step" : "a step such as [:,0] or reshape=2x3");
    from->next += length;
    if (*from->next == '(')
        return read_arguments(from, step, true);
    if (!*from->next || !strchr("=: ", *from->next))
        return true;
    from->next++;
    return read_arguments(from, step, false);
}

static int fail_to_read(const step_reader *from)
{
    if (from->next == from->text)
        return cli_fail_usage(&cli_explain, "expected %s, not '%s'", from->problem, from->text);
    if (!*from->next)
        return cli_fail_usage(&cli_explain, "'%s': expected %s at its end", from->text,
                              from->problem);
    return cli_fail_usage(&cli_explain, "'%s': expected %s at '%s'", from->text, from->problem,
                          from->next);
}

int explain_parse_steps(const char *text, explain_chain *chain)
{
    step_reader from = {text, text, NULL};
    if (word_length(text) == 1 && *text == 'x' && text[1]) /* As in x[0].T */
        from.next++;
    do {
        if (chain->count == EXPLAIN_MOST_STEPS)
            return cli_fail_usage(&cli_explain, "expected at most %d steps", EXPLAIN_MOST_STEPS);
        explain_step *step = &chain->steps[chain->count++];
        take(&from, ".");
        step->text = from.next;
        if (!read_step(&from, step) || from.problem)
            return fail_to_read(&from);
        step->length = (int)(from.next - step->text);
        const explain_op *op = step->op;
        if (step->count < op->least || step->count > op->most)
            return cli_fail_usage(&cli_explain, "'%.*s': expected %s%s", step->length, step->text,
                                  op->name, op->arguments);
        from.next += strspn(from.next, " ");
    } while (*from.next);
    return CLI_SUCCESS;
}

int explain_parse_shape(const char *text, explain_chain *chain)
{
    step_reader from = {text, text, NULL};
    chain->start = (explain_step){.text = text, .length = (int)strlen(text)};
    if (!*text || !read_arguments(&from, &chain->start, false) || from.next[-1] == 'x')
        return cli_fail_usage(&cli_explain, "expected a shape such as 2x3x4, not '%s'", text);
    return CLI_SUCCESS;
}

dunnage_dtype explain_find_dtype(const char *name)
{
    for (dunnage_dtype dtype = DUNNAGE_BOOL; dunnage_dtype_bits(dtype); dtype++) {
        if (strcasecmp(name, dunnage_dtype_name(dtype)) == 0)
            return dtype;
    }
    return DUNNAGE_DTYPE_DEFAULT;
}
