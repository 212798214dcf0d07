#include "graph_flags.h"

#include "speeds.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char *pass_name(unsigned bit)
{
    return dunnage_pass_name(bit);
}

static const char *rewrite_name(unsigned bit)
{
    return dunnage_rewrite_name(bit);
}

/* Sets a bit for each name that the option was given. */
static int choose_bits(const cli_command *command, const char *option, cli_list given,
                       const char *(*name_of)(unsigned bit), uint32_t *bits)
{
    for (char **name = given.items; given.count--; name++) {
        char names[256] = "";
        uint32_t chosen = 0;
        for (unsigned bit = 0; name_of(bit); bit++) {
            if (strcmp(*name, "all") == 0 || strcmp(*name, name_of(bit)) == 0)
                chosen |= 1U << bit;
            const size_t length = strlen(names);
            snprintf(names + length, sizeof names - length, "%s, ", name_of(bit));
        }
        if (!chosen)
            return cli_fail_usage(command, "--%s takes %sor all, not '%s'", option, names, *name);
        *bits |= chosen;
    }
    return CLI_SUCCESS;
}

static int choose_precision(const cli_command *command, const char *name, dunnage_dtype *precision)
{
    static const dunnage_dtype choices[] = {DUNNAGE_FLOAT16, DUNNAGE_BFLOAT16, DUNNAGE_FLOAT32};
    for (size_t i = 0; i < sizeof choices / sizeof *choices; i++) {
        *precision = choices[i];
        if (strcmp(name, dunnage_dtype_name(*precision)) == 0)
            return CLI_SUCCESS;
    }
    return cli_fail_usage(command, "--precision takes float16, bfloat16 or float32, not '%s'",
                          name);
}

int cli_graph_options(const cli_command *command, const cli_graph_flags *flags,
                      dunnage_graph_options *options, dunnage_speeds *speeds)
{
    *options = (dunnage_graph_options){
        .struct_size = sizeof *options,
        .alignment = flags->alignment,
        .capacity = flags->capacity,
        .largest_block = flags->largest_block,
        .effort = flags->effort,
        .arena_budget = flags->arena_budget,
        .pinned_limit = flags->pinned_limit,
        .speeds = flags->speeds ? speeds : NULL,
    };
    if (flags->layout && strcasecmp(flags->layout, "nhwc") == 0)
        options->layout = DUNNAGE_LAYOUT_NHWC;
    else if (flags->layout && strcasecmp(flags->layout, "nchw") == 0)
        options->layout = DUNNAGE_LAYOUT_NCHW;
    else if (flags->layout)
        return cli_fail_usage(command, "--layout takes nhwc or nchw, not '%s'", flags->layout);

    int exit_status = flags->precision
                          ? choose_precision(command, flags->precision, &options->precision)
                          : CLI_SUCCESS;
    if (!exit_status)
        exit_status = choose_bits(command, "no-pass", flags->disabled_passes, pass_name,
                                  &options->disabled_passes);
    if (!exit_status)
        exit_status = choose_bits(command, "no-rewrite", flags->disabled_rewrites, rewrite_name,
                                  &options->disabled_rewrites);
    if (!exit_status && flags->speeds)
        exit_status = cli_read_speeds(command, flags->speeds, speeds);
    return exit_status;
}

void cli_graph_flags_free(cli_graph_flags *flags)
{
    free(flags->disabled_passes.items);
    free(flags->disabled_rewrites.items);
}
