#include "ops/taps.h"

#include <math.h>

/* Where in the source a position of the result falls. */
static double source_position(const dn_resized_axis *along, int64_t index)
{
    const double i = (double)index, from = (double)along->from, to = (double)along->to;
    const double centre = (i + 0.5) * along->denominator / along->numerator;
    const double fraction = to > 1 ? i / (to - 1) : 0.5;
    switch (along->options->coordinates) {
    case DUNNAGE_COORDINATES_HALF_PIXEL_SYMMETRIC:
        return centre - 0.5 + (from - to * along->denominator / along->numerator) / 2;
    case DUNNAGE_COORDINATES_PYTORCH_HALF_PIXEL:
        return to > 1 ? centre - 0.5 : 0;
    case DUNNAGE_COORDINATES_ALIGN_CORNERS:
        return to > 1 ? i * (from - 1) / (to - 1) : 0;
    case DUNNAGE_COORDINATES_ASYMMETRIC:
        return i * along->denominator / along->numerator;
    case DUNNAGE_COORDINATES_TF_HALF_PIXEL_FOR_NN:
        return centre;
    case DUNNAGE_COORDINATES_TF_CROP_AND_RESIZE:
        return (along->start * (1 - fraction) + along->end * fraction) * (from - 1);
    case DUNNAGE_COORDINATES_HALF_PIXEL:
        break;
    }
    return centre - 0.5;
}

static int32_t clamp_index(const dn_resized_axis *along, double position)
{
    return (int32_t)fmin(fmax(position, 0), (double)(along->from - 1));
}

static double round_position(const dn_resized_axis *along, double exact)
{
    /* Scales are often float32, so digits beyond that would turn 3 / 0.6 into a little under 5. */
    const double position = fabs(exact) < 0x1p20 ? (float)exact : exact;
    switch (along->options->rounding) {
    case DUNNAGE_ROUND_PREFER_FLOOR:
        return ceil(position - 0.5);
    case DUNNAGE_ROUND_PREFER_CEIL:
        return floor(position + 0.5);
    case DUNNAGE_ROUND_FLOOR:
        return floor(position);
    case DUNNAGE_ROUND_CEIL:
        return ceil(position);
    case DUNNAGE_ROUND_BY_SCALE:
        break;
    }
    return along->numerator < along->denominator ? ceil(position) : floor(position);
}

void dn_taps_find_nearest(const dn_resized_axis *along, int32_t *indices)
{
    for (int64_t i = 0; i < along->to; i++)
        indices[i] = clamp_index(along, round_position(along, source_position(along, i)));
}

void dn_taps_find_inside(const dn_resized_axis *along, uint8_t *inside)
{
    for (int64_t i = 0; i < along->to; i++) {
        const float position = (float)source_position(along, i);
        inside[i] = position >= 0 && position <= (float)(along->from - 1);
    }
}

static double radius_of(const dn_resized_axis *along)
{
    const dunnage_resize_options *options = along->options;
    const double stretch = options->antialias ? fmax(along->denominator / along->numerator, 1) : 1;
    return options->mode == DUNNAGE_RESIZE_CUBIC ? 2 * stretch : stretch;
}

int64_t dn_taps_count(const dn_resized_axis *along)
{
    if (along->options->mode == DUNNAGE_RESIZE_NEAREST)
        return 1;
    return (int64_t)fmin(ceil(2 * radius_of(along)), INT32_MAX);
}

/* A triangle, or Keys' cubic, at a distance that is counted in radii. */
static double filter(const dunnage_resize_options *options, double distance)
{
    if (options->mode == DUNNAGE_RESIZE_LINEAR || distance >= 1)
        return fmax(1 - distance, 0);
    const double x = 2 * distance, a = options->cubic_slope;
    return x <= 1 ? (x - 1) * ((a + 2) * x * x - x - 1) : a * (x - 1) * (x - 2) * (x - 2);
}

/* Fills one position's column of the tables. */
static void weigh(const dn_resized_axis *along, int64_t index, int32_t *indices, double *weights)
{
    const double position = source_position(along, index), radius = radius_of(along);
    const int64_t end = dn_taps_count(along) * along->to;
    double source = floor(position - radius), sum = 0;
    for (int64_t at = index; at < end; at += along->to) {
        source++;
        const bool excluded =
            along->options->exclude_outside && (source < 0 || source >= (double)along->from);
        weights[at] = excluded ? 0 : filter(along->options, fabs(source - position) / radius);
        indices[at] = clamp_index(along, source);
        sum += weights[at];
    }
    for (int64_t at = index; sum > 0 && at < end; at += along->to)
        weights[at] /= sum;
}

/* A tap of weight 0 would make NaN of an infinity that it reads. Such taps read the heaviest one's
 * element instead, and share its weight. */
static void share_heaviest(const dn_resized_axis *along, int64_t index, int32_t *indices,
                           double *weights)
{
    const int64_t end = dn_taps_count(along) * along->to;
    int64_t heaviest = index, sharers = 1;
    for (int64_t at = index; at < end; at += along->to) {
        heaviest = weights[at] > weights[heaviest] ? at : heaviest;
        sharers += weights[at] == 0;
    }
    weights[heaviest] /= (double)sharers;
    for (int64_t at = index; at < end; at += along->to) {
        if (weights[at] != 0)
            continue;
        weights[at] = weights[heaviest];
        indices[at] = indices[heaviest];
    }
}

void dn_taps_weigh(const dn_resized_axis *along, int32_t *indices, double *weights)
{
    for (int64_t i = 0; i < along->to; i++) {
        weigh(along, i, indices, weights);
        share_heaviest(along, i, indices, weights);
    }
}

bool dn_taps_put_own_last(const dn_resized_axis *along, int32_t *indices, double *weights)
{
    if (dn_taps_count(along) != 2 || along->to % along->from != 0)
        return false;
    for (int64_t first = 0, last = along->to; first < along->to; first++, last++) {
        const int32_t own = (int32_t)(first / (along->to / along->from));
        if (indices[last] == own)
            continue;
        if (indices[first] != own)
            return false;
        const double weight = weights[first];
        indices[first] = indices[last];
        weights[first] = weights[last];
        indices[last] = own;
        weights[last] = weight;
    }
    return true;
}
