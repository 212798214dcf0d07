/* The options that say how a model is compiled, for every subcommand that takes one. */
#ifndef CLI_GRAPH_FLAGS_H
#define CLI_GRAPH_FLAGS_H

#include "cli.h"

typedef struct cli_graph_flags {
    uint64_t alignment, capacity, largest_block, effort;
    uint64_t arena_budget, pinned_limit;
    const char *layout, *precision, *speeds;
    cli_list disabled_passes, disabled_rewrites;
} cli_graph_flags;

/* Entries for a table of cli_option. */
/* clang-format off */
#define CLI_GRAPH_OPTIONS(flags)                                                                   \
    {"capacity", "BYTES", "Fail unless the arena fits this size", .bytes = &(flags).capacity},     \
    {"alignment", "BYTES", "Of the buffers in the arena (default: 256 for a model)",               \
     .bytes = &(flags).alignment},                                                                 \
    {"largest-block", "BYTES", "Cut the arena into blocks of at most this size",                   \
     .bytes = &(flags).largest_block},                                                             \
    {"effort", "STEPS", "The most work that the planner spends (default: by the problem)",         \
     .number = &(flags).effort, .positive = true},                                                 \
    {"layout", "nhwc|nchw", "Of the convolutions' results (default: chosen)",                      \
     .text = &(flags).layout},                                                                     \
    {"precision", "TYPE", "Store and multiply in float16, bfloat16 or float32 (default: as is)",   \
     .text = &(flags).precision},                                                                  \
    {"no-pass", "NAME", "Switch off a graph pass, or 'all'; may be repeated",                      \
     .list = &(flags).disabled_passes},                                                            \
    {"arena-budget", "BYTES", "Rewrite the model until its arena fits this size",                  \
     .bytes = &(flags).arena_budget},                                                              \
    {"pinned-limit", "BYTES", "The most host memory to pin streamed weights in",                   \
     .bytes = &(flags).pinned_limit, .or_none = true},                                             \
    {"speeds", "FILE.json", "Predict times from doctor's JSON, or from NAME=NUMBER,...",           \
     .text = &(flags).speeds},                                                                     \
    {"no-rewrite", "NAME", "Meet a budget without this rewrite, or 'all'; may be repeated",        \
     .list = &(flags).disabled_rewrites}
/* clang-format on */

/* Returns an exit status, after a message if the usage is wrong. The options may point to `speeds`.
 */
int cli_graph_options(const cli_command *command, const cli_graph_flags *flags,
                      dunnage_graph_options *options, dunnage_speeds *speeds);

void cli_graph_flags_free(cli_graph_flags *flags);

#endif
