/* A convolution to so few channels that they would leave most lanes idle, as the last layer of a
 * model that makes a picture does. Here the lanes take places along the last spatial axis, and the
 * weights are what is broadcast. Each line of the input is turned once for all of its taps. The
 * results are those of the general product, bit for bit. */
#include "backend/cpu/kernels/compute/gemm.h"

#include "backend/cpu/kernels/simd/simd.h"
#include "base/integer.h"
#include "base/workspace.h"

enum { MOST_COLUMNS = 2 * DN_PRODUCT_ROWS, MOST_PLACES = 128, LINE_FLOATS = 1 << 16 };

typedef struct thin_room {
    _Alignas(64) float sums[MOST_COLUMNS * MOST_PLACES], line[LINE_FLOATS];
} thin_room;

static const dn_slide *last_slide(const dn_problem *problem)
{
    return &problem->slides[problem->spatial_rank - 1];
}

/* From one channel of the turned line to the next: what the places read, in whole vectors, and an
 * odd number of lines of cache, so that the channels use all of its sets. */
static int64_t line_pitch(const dn_slide *slide, int64_t places)
{
    const int64_t halo = (slide->taps - 1) * slide->dilation;
    return ((dn_divide_up(places, DN_SIMD_VALUES) + dn_divide_up(halo, DN_SIMD_VALUES)) | 1) *
           DN_SIMD_VALUES;
}

/* Writes [channels, pitch] of the input's last spatial axis, from what `row` reads at `column`. */
static void turn_line(const dn_computation *c, int64_t row, int64_t column, int64_t span,
                      int64_t pitch, float *to)
{
    static const float zero = 0;
    const int64_t channels = c->problem.channels;
    const dn_input_line line = dn_gemm_input_line(c, row, column, span);
    const int64_t margins[][2] = {{0, line.begin}, {line.end, pitch}};
    for (int i = 0; i < 2; i++) {
        if (margins[i][0] < margins[i][1])
            c->epilogue.simd->copy(
                &(dn_plane){(uint8_t *)(to + margins[i][0]), (const uint8_t *)&zero, channels,
                            margins[i][1] - margins[i][0], pitch, 1, 0, 0, sizeof zero});
    }
    if (line.begin < line.end)
        dn_computation_read_plane(c, DN_INPUT, line.at, line.end - line.begin, channels, to,
                                  (dn_tile_strides){line.begin, 1, pitch});
}

/* Adds one tap's products, for the places that start at `line`. */
static void add_tap(const dn_computation *c, dn_product product, const float *line, int64_t places,
                    float *sums)
{
    const float *const weights = product.input;
    const int64_t columns = c->problem.columns,
                  height = dn_divide_up(columns, dn_divide_up(columns, DN_PRODUCT_ROWS));
    for (int64_t place = 0; place < places; place += c->micro->panel) {
        product.weights = line + place;
        product.columns = DN_MIN(c->micro->panel, places - place);
        for (int64_t column = 0; column < columns; column += height) {
            product.input = weights + column * product.input_pitch;
            product.sums = sums + column * MOST_PLACES + place;
            product.rows = DN_MIN(height, columns - column);
            c->micro->multiply(&product);
        }
    }
}

static void take_places(const dn_computation *c, int64_t row, int64_t places, int64_t group,
                        thin_room *room)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *weights = &problem->operands[DN_WEIGHTS];
    const dn_slide *slide = last_slide(problem);
    const int64_t pitch = line_pitch(slide, places),
                  span = places + (slide->taps - 1) * slide->dilation;
    dn_product product = {.sum_pitch = MOST_PLACES,
                          .input_pitch = dn_walk_stride(&weights->columns),
                          .input_step = dn_walk_stride(&weights->rows),
                          .weight_pitch = pitch,
                          .depth = problem->channels,
                          .upcoming = (uintptr_t)room->line};
    for (int64_t tap = 0; tap < problem->depth / problem->channels; tap++) {
        const int64_t k = group * problem->depth + tap * problem->channels;
        if (tap % slide->taps == 0)
            turn_line(c, row, k, span, pitch, room->line);
        product.input =
            (const float *)dn_computation_storage(c, DN_WEIGHTS) + dn_matrix_offset(weights, k, 0);
        product.continued = tap > 0;
        add_tap(c, product, room->line + tap % slide->taps * slide->dilation, places, room->sums);
    }
    dn_computation_finish_across(
        c, (dn_patch){row, places, group * problem->columns, problem->columns}, room->sums,
        MOST_PLACES);
}

static void take_rows(const dn_computation *c, int64_t first, int64_t end)
{
    const int64_t length = last_slide(&c->problem)->places;
    thin_room *room = dn_workspace_take(sizeof *room);
    for (int64_t row = first, places; row < end; row += places) {
        places = DN_MIN(DN_MIN(length - row % length, end - row), MOST_PLACES);
        for (int64_t group = 0; group < c->problem.batches; group++)
            take_places(c, row, places, group, room);
    }
    dn_workspace_give_back(room);
}

bool dn_cpu_gemm_thin(const dn_computation *c)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *weights = &problem->operands[DN_WEIGHTS];
    if (c->work->job->kind != DN_JOB_CONV || 4 * problem->columns > 3 * c->micro->width ||
        weights->dtype != DUNNAGE_FLOAT32 || weights->columns.rank > 1 || problem->depth == 0 ||
        problem->channels > DN_STAGE_DEPTH)
        return false;
    const dn_slide *slide = last_slide(problem);
    if (slide->stride != 1 || slide->places < 2 * problem->columns + c->micro->width / 2 ||
        line_pitch(slide, MOST_PLACES) > LINE_FLOATS / problem->channels)
        return false;
    dn_computation_for_rows(c, problem->batches * problem->depth, take_rows);
    return true;
}
