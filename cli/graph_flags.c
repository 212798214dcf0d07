#include "graph_flags.h"

#include <string.h>
#include <strings.h>

static int disable_pass(const cli_command *command, const char *name, uint32_t *disabled)
{
    char names[256] = "";
    uint32_t chosen = 0;
    for (dunnage_pass pass = 0; dunnage_pass_name(pass); pass++) {
        if (strcmp(name, "all") == 0 || strcmp(name, dunnage_pass_name(pass)) == 0)
            chosen |= 1U << pass;
        const size_t length = strlen(names);
        snprintf(names + length, sizeof names - length, "%s, ", dunnage_pass_name(pass));
    }
    *disabled |= chosen;
    return chosen ? CLI_SUCCESS
                  : cli_fail_usage(command, "--no-pass takes %sor all, not '%s'", names, name);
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
                      dunnage_graph_options *options)
{
    *options = (dunnage_graph_options){
        .struct_size = sizeof *options,
        .alignment = flags->alignment,
        .capacity = flags->capacity,
        .largest_block = flags->largest_block,
        .effort = flags->effort,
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
    for (size_t i = 0; i < flags->disabled_passes.count && !exit_status; i++)
        exit_status =
            disable_pass(command, flags->disabled_passes.items[i], &options->disabled_passes);
    return exit_status;
}
