/* A convolution's input as runs, so that no element is copied once for each tap that reads it. */
#include "backend/cpu/kernels/compute/gemm.h"

#include "backend/cpu/kernels/compute/gemm_lines.h"

#include <string.h>

/* Padding is read here. */
static const float zeros[DN_STAGE_DEPTH + DN_MOST_RUN_SHIFT];

/* Gives a run addresses of its own, if it has none yet, and makes some of them padding. */
static void pad_rows(dn_input_room *room, int i, int64_t rows, int64_t begin, int64_t end)
{
    dn_input_run *run = &room->runs[i];
    if (begin < end && run->rows == room->rows)
        run->rows = memcpy(room->padded_rows[i], room->rows, (size_t)rows * sizeof *room->rows);
    for (int64_t row = begin; row < end; row++)
        room->padded_rows[i][row] = (uintptr_t)zeros - (uintptr_t)run->offset * sizeof(float);
}

bool dn_gemm_can_locate(const dn_problem *problem, int64_t depth)
{
    const dn_matrix *input = &problem->operands[DN_INPUT];
    return input->dtype == DUNNAGE_FLOAT32 && depth / problem->channels + 2 <= DN_MOST_RUNS &&
           (problem->channels == 1 ? problem->grouped : dn_walk_stride(&input->columns) == 1);
}

void dn_gemm_locate_input(const dn_computation *c, dn_patch patch, dn_input_room *room)
{
    const dn_problem *problem = &c->problem;
    const dn_matrix *input = &problem->operands[DN_INPUT];
    const uintptr_t step = (uintptr_t)dn_walk_stride(&input->rows) * sizeof(float);
    dn_line lines[DN_BLOCK_ROWS];
    int line_count = 0;
    for (int64_t row = 0; row < patch.rows; line_count++) {
        const dn_line line = lines[line_count] =
            dn_find_line(problem, patch.row + row, patch.rows - row);
        uintptr_t address =
            (uintptr_t)c->work->addresses[DN_INPUT] + (uintptr_t)line.offset * sizeof(float);
        for (const int64_t end = row + line.length; row < end; row++, address += step)
            room->rows[row] = address;
    }

    dn_tap_segment segments[DN_MOST_RUNS];
    const int count = dn_find_segments(problem, patch, segments);
    for (int i = 0; i < count; i++) {
        room->runs[i] = (dn_input_run){segments[i].length, segments[i].offset, room->rows};
        for (int64_t l = 0, row = 0; problem->padded && l < line_count; row += lines[l++].length) {
            int64_t begin, end;
            dn_find_inside(problem, &lines[l], &segments[i], &begin, &end);
            pad_rows(room, i, patch.rows, row, row + begin);
            pad_rows(room, i, patch.rows, row + end, row + lines[l].length);
        }
    }
}

/* Writes [span, channels] of the input's last spatial axis, from what `row` reads at `column`. */
static void copy_line(const dn_computation *c, int64_t row, int64_t column, int64_t span, float *to)
{
    const int64_t channels = c->problem.channels;
    const dn_input_line line = dn_gemm_input_line(c, row, column, span);
    memset(to, 0, (size_t)(line.begin * channels) * sizeof *to);
    if (line.begin < line.end)
        dn_computation_read_plane(c, DN_INPUT, line.at, line.end - line.begin, channels, to,
                                  (dn_tile_strides){line.begin * channels, channels, 1});
    memset(to + line.end * channels, 0, (size_t)((span - line.end) * channels) * sizeof *to);
}

dn_input_line dn_gemm_input_line(const dn_computation *c, int64_t row, int64_t column, int64_t span)
{
    const dn_problem *problem = &c->problem;
    const int last = problem->spatial_rank - 1;
    int64_t corner[DN_MAX_SPATIAL], reach[DN_MAX_SPATIAL];
    dn_problem_corner(problem, row, corner);
    dn_problem_reach(problem, column / problem->channels, reach);
    const int64_t begin = DN_MIN(DN_MAX(-corner[last], 0), span);
    int64_t end = DN_MAX(DN_MIN(problem->slides[last].extent - corner[last], span), begin);
    for (int axis = 0; axis < last; axis++) {
        const int64_t at = corner[axis] + reach[axis];
        end = at >= 0 && at < problem->slides[axis].extent ? end : begin;
    }
    const int64_t *strides = c->work->job->operands[DN_INPUT].strides,
                  step = strides[DN_FIRST_SPATIAL_AXIS + last];
    const int64_t offset = dn_matrix_offset(&problem->operands[DN_INPUT], row, column);
    return (dn_input_line){begin, end, {offset + begin * step, step, strides[DN_CHANNEL_AXIS]}};
}

/* The columns that make a line of taps, or 0 if such lines are not worth copying. */
static int64_t line_length(const dn_problem *problem)
{
    enum { FEW_CHANNELS = 4, MOST_CHANNELS = 256, FEWEST_PLACES = 16 };
    if (problem->spatial_rank == 0)
        return 0;
    const dn_slide *slide = &problem->slides[problem->spatial_rank - 1];
    const bool few = problem->channels <= FEW_CHANNELS;
    const bool gains =
        dn_matrix_has_float_rows(&problem->operands[DN_INPUT])
            ? few && problem->padded
            : few || (slide->stride < slide->taps && problem->channels <= MOST_CHANNELS);
    const bool suits =
        slide->dilation == 1 && slide->stride <= slide->taps && slide->places >= FEWEST_PLACES;
    return gains && suits ? slide->taps * problem->channels : 0;
}

int64_t dn_gemm_stage_depth(const dn_blocking *blocking, int64_t k)
{
    const int64_t length = line_length(&blocking->c->problem),
                  left = blocking->c->problem.depth - k;
    if (length == 0 || length % 16 != 0)
        return DN_MIN(blocking->stage, left);
    if (length <= blocking->stage)
        return DN_MIN(blocking->stage / length * length, left);
    const int64_t share = dn_divide_up(length / 16, dn_divide_up(length, blocking->stage)) * 16;
    return DN_MIN(share, length - k % length);
}

bool dn_gemm_copy_lines(const dn_computation *c, dn_patch patch, dn_input_room *room)
{
    const dn_problem *problem = &c->problem;
    const int64_t length = line_length(problem);
    if (length == 0)
        return false;
    const dn_slide *slide = &problem->slides[problem->spatial_rank - 1];
    const int64_t skipped = patch.column % length,
                  count = dn_divide_up(skipped + patch.columns, length);
    const int64_t line_count = dn_divide_up(patch.row % slide->places + patch.rows, slide->places);

    /* Each run has the lines of all the rows, one after the other. */
    const int64_t step = slide->stride * problem->channels;
    const int64_t size = patch.rows * step + line_count * (length - step);
    if (count > DN_MOST_RUNS || size > (int64_t)DN_COUNT_OF(room->values) / count)
        return false;
    for (int64_t i = 0; i < count; i++) {
        const int64_t begin = i ? 0 : skipped;
        const int64_t end = DN_MIN(length, skipped + patch.columns - i * length);
        room->runs[i] = (dn_input_run){end - begin, i * size + begin, room->rows};
    }
    if (count == 1 && room->first_line == patch.column - skipped)
        return true;

    float *to = room->values;
    for (int64_t done = 0, places; done < patch.rows; done += places) {
        const int64_t row = patch.row + done;
        places = DN_MIN(patch.rows - done, slide->places - row % slide->places);
        const int64_t span = (places - 1) * slide->stride + slide->taps;
        for (int64_t i = 0; i < count; i++)
            copy_line(c, row, patch.column - skipped + i * length, span, to + i * size);
        for (int64_t place = 0; place < places; place++)
            room->rows[done + place] = (uintptr_t)(to + place * step);
        to += span * problem->channels;
    }
    room->first_line = patch.column - skipped;
    return true;
}
