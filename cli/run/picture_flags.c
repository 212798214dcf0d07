/* The options that say how a picture becomes an input. */
#include "commands.h"
#include "run.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

/* One number for all three channels, or one for each. */
static bool parse_channels(const char *text, float *values)
{
    int count = 0;
    for (char *end;; text = end + 1) {
        values[count] = strtof(text, &end);
        if (end == text || !isfinite(values[count]))
            return false;
        if (++count == 3 || *end != ',') {
            for (int channel = count; channel < 3; channel++)
                values[channel] = values[0];
            return count != 2 && *end == '\0';
        }
    }
}

static bool parse_size(const char *text, run_picture_settings *settings)
{
    char *end;
    settings->width = settings->height = strtoll(text, &end, 10);
    if (*end == 'x')
        settings->height = strtoll(end + 1, &end, 10);
    return *end == '\0' && settings->width > 0 && settings->height > 0;
}

static bool are_within(const float *values, float least, float most)
{
    for (int channel = 0; channel < 3; channel++) {
        if (values[channel] < least || values[channel] > most)
            return false;
    }
    return true;
}

static int read_fit(const run_picture_flags *flags, run_picture_settings *settings)
{
    while (flags->fit && strcmp(flags->fit, picture_fit_names[settings->fit]) != 0) {
        if (++settings->fit == PICTURE_FITS)
            return cli_fail_usage(&cli_run, "--fit takes crop, letterbox or stretch, not '%s'",
                                  flags->fit);
    }
    if (flags->fill && settings->fit != PICTURE_LETTERBOX)
        return cli_fail_usage(&cli_run, "--fill needs --fit letterbox");
    if (flags->fill &&
        !(parse_channels(flags->fill, settings->fill) && are_within(settings->fill, 0, 255)))
        return cli_fail_usage(&cli_run, "--fill takes one number or R,G,B from 0 to 255, not '%s'",
                              flags->fill);
    if (flags->size && !parse_size(flags->size, settings))
        return cli_fail_usage(&cli_run, "--size takes WIDTHxHEIGHT, not '%s'", flags->size);

    char *end = "";
    if (flags->crop)
        settings->crop = strtod(flags->crop, &end);
    if (*end || !(settings->crop >= 0.01 && settings->crop <= 1))
        return cli_fail_usage(&cli_run, "--crop takes 0.01 to 1, not '%s'", flags->crop);
    return CLI_SUCCESS;
}

int run_read_picture_flags(const run_picture_flags *flags, bool writes_png,
                           run_picture_settings *settings)
{
    /* The grey that the YOLO family is trained with. */
    *settings = (run_picture_settings){.fill = {114, 114, 114}, .fit = PICTURE_CROP, .crop = 1};

    /* Classifiers mostly take ImageNet's statistics, and models that make pictures take 0 to 1. */
    const char *mean = writes_png ? "0" : "0.485,0.456,0.406";
    const char *deviation = writes_png ? "1" : "0.229,0.224,0.225";
    if (!parse_channels(flags->mean ? flags->mean : mean, settings->mean))
        return cli_fail_usage(&cli_run, "--mean takes one number or R,G,B, not '%s'", flags->mean);
    if (!are_within(settings->mean, -1, 1))
        cli_note("--mean and --std are on a scale of 0 to 1; if yours are for 0 to 255, divide "
                 "both by 255");
    if (!parse_channels(flags->deviation ? flags->deviation : deviation, settings->deviation) ||
        !are_within(settings->deviation, FLT_MIN, FLT_MAX))
        return cli_fail_usage(&cli_run, "--std takes one positive number or R,G,B, not '%s'",
                              flags->deviation);
    return read_fit(flags, settings);
}
