/* The geometry of a sliding window, for convolution and pooling. */
#include "ops/compute.h"

#include "base/integer.h"

#include <inttypes.h>

dunnage_status dn_window_check_rank(const dn_view *x)
{
    if (x->rank >= 3 && x->rank <= 2 + DN_MAX_SPATIAL)
        return DUNNAGE_OK;
    return DN_FAIL(x->rank < 3 ? DUNNAGE_INVALID_ARGUMENT : DUNNAGE_UNSUPPORTED,
                   "x has shape %s; expected batch, channels and one to three spatial axes",
                   dn_shape_text(x->rank, x->shape).text);
}

/* The least value is also the default. */
static dunnage_status read_entry(const char *name, const int64_t *list, int axis, int64_t least,
                                 int64_t *value)
{
    *value = list ? list[axis] : least;
    DN_REQUIRE(*value >= least && *value <= INT32_MAX,
               "%s[%d] is %" PRId64 "; expected %" PRId64 " to 2^31 - 1", name, axis, *value,
               least);
    return DUNNAGE_OK;
}

static dunnage_status count_places(const dn_view *x, const dn_window *window, int i, bool ceil_mode,
                                   int64_t *places)
{
    const int64_t stride = window->strides[i], start = x->shape[2 + i] + window->pad_before[i];
    const int64_t padded = start + window->pad_after[i];
    const int64_t span = (window->extents[i] - 1) * window->dilations[i] + 1;
    const int64_t room = padded - span + (ceil_mode ? stride - 1 : 0);
    DN_REQUIRE(room >= 0,
               "the window spans %" PRId64 " on spatial axis %d, which has %" PRId64
               " with its padding",
               span, i, padded);
    int64_t reach;
    DN_REQUIRE(DN_MUL_FITS(DN_MAX(padded, span), dn_abs(x->strides[2 + i]), &reach) &&
                   reach <= DN_MAX_ELEMENTS,
               "the padded input overflows: the limit is 2^55 elements");

    *places = room / stride + 1;
    /* Rounding up never adds a window that starts behind the input. */
    if (ceil_mode && (*places - 1) * stride >= start)
        --*places;
    return DUNNAGE_OK;
}

dunnage_status dn_window_resolve(const dn_view *x, const int64_t *extents,
                                 const dunnage_window_options *options, dn_window *window,
                                 int64_t *shape)
{
    int64_t taps = DN_MAX(x->shape[1], 1);
    for (int i = 0; i < x->rank - 2; i++) {
        DN_TRY(read_entry("window", extents, i, 1, &window->extents[i]));
        DN_TRY(read_entry("strides", options->strides, i, 1, &window->strides[i]));
        DN_TRY(read_entry("dilations", options->dilations, i, 1, &window->dilations[i]));
        DN_TRY(read_entry("pad_before", options->pad_before, i, 0, &window->pad_before[i]));
        DN_TRY(read_entry("pad_after", options->pad_after, i, 0, &window->pad_after[i]));
        DN_TRY(count_places(x, window, i, options->ceil_mode, &shape[2 + i]));
        DN_REQUIRE(DN_MUL_FITS(taps, extents[i], &taps) && taps <= DN_MAX_ELEMENTS,
                   "the window overflows: the limit is 2^55 elements");
    }
    return dn_shape_check(x->rank, shape);
}
