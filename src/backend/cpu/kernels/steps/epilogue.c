#include "backend/cpu/kernels/epilogue.h"

#include "backend/cpu/kernels/steps/evaluate.h"
#include "base/integer.h"
#include "base/workspace.h"

#include <math.h>

/* The places of the affine form, in the order that it computes them. */
enum { FACTOR, FIRST_ADDEND, SECOND_ADDEND, LOW, HIGH, NO_PLACE };

static const float *floats_of(const dn_work *work, int operand)
{
    return (const float *)dn_elements_of(work, operand).bytes;
}

static float constant_of(const dn_argument *argument)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)argument->bits}, sizeof value);
    return value;
}

/* An argument's only value, or NaN if it has several. */
static float bound_of(const dn_work *work, const dn_argument *argument)
{
    if (argument->operand == DN_NO_OPERAND)
        return constant_of(argument);
    const dn_span span = dn_view_span(&work->job->operands[argument->operand]);
    return span.first == span.last ? floats_of(work, argument->operand)[span.first] : NAN;
}

static int place_of(const dn_step *step, int next)
{
    if (step->dtype != DUNNAGE_FLOAT32 || (step->a.dtype && step->a.dtype != DUNNAGE_FLOAT32))
        return NO_PLACE;
    switch (step->op) {
    case DN_STEP_DEQUANTIZE: /* Of sums, which have no zero point. */
    case DN_STEP_MULTIPLY:
        return FACTOR;
    case DN_STEP_DIVIDE:
        return step->swapped ? NO_PLACE : FACTOR;
    case DN_STEP_ADD:
        return next <= FIRST_ADDEND ? FIRST_ADDEND : SECOND_ADDEND;
    case DN_STEP_RELU:
    case DN_STEP_MAX:
        return LOW;
    case DN_STEP_MIN:
        return HIGH;
    default:
        return NO_PLACE;
    }
}

/* Returns the first step that does not fit the form. */
static int match_affine(dn_epilogue *epilogue)
{
    const dn_job *job = epilogue->work->job;
    int s = epilogue->first_step;
    for (int next = FACTOR; s < job->step_count; s++) {
        const dn_step *step = &job->steps[s];
        const int place = place_of(step, next);
        if (place < next || place == NO_PLACE)
            break;
        if (place < LOW) {
            epilogue->terms[place] = &step->a;
        } else {
            const float bound = step->op == DN_STEP_RELU ? 0 : bound_of(epilogue->work, &step->a);
            if (isnan(bound))
                break;
            *(place == LOW ? &epilogue->low : &epilogue->high) = bound;
        }
        epilogue->divides |= step->op == DN_STEP_DIVIDE;
        next = place + 1;
    }
    return s;
}

/* Whether the step adds integers that differ only from column to column. */
static bool is_bias(const dn_job *job, const dn_step *step)
{
    if (step->op != DN_STEP_ADD || step->a.operand == DN_NO_OPERAND)
        return step->op == DN_STEP_ADD;
    dn_view view = job->operands[step->a.operand];
    view.shape[job->kind == DN_JOB_CONV ? DN_CHANNEL_AXIS : view.rank - 1] = 1;
    const dn_span span = dn_view_span(&view);
    return span.first == span.last;
}

static void skip_kernels_steps(dn_epilogue *epilogue)
{
    const dn_job *job = epilogue->work->job;
    const dn_step *next = job->steps + (dn_job_zero_points(job) != NULL);
    const dn_step *const end = job->steps + job->step_count;
    if (next < end && is_bias(job, next)) {
        epilogue->bias = &next->a;
        next++;
    }
    const bool converts = next < end && next->dtype == DUNNAGE_FLOAT32;
    epilogue->dtype = converts ? DUNNAGE_FLOAT32 : DUNNAGE_INT32;
    epilogue->first_step = (int)(next - job->steps) + (converts && next->op == DN_STEP_CAST);
}

void dn_epilogue_prepare(dn_epilogue *epilogue, dn_isa isa, const dn_work *work)
{
    *epilogue = (dn_epilogue){.simd = dn_simd_for(isa),
                              .work = work,
                              .dtype = DUNNAGE_FLOAT32,
                              .low = -INFINITY,
                              .high = INFINITY};
    if (dn_job_sums_integers(work->job))
        skip_kernels_steps(epilogue);
    const bool floats = epilogue->dtype == DUNNAGE_FLOAT32;
    epilogue->affine_end = floats ? match_affine(epilogue) : epilogue->first_step;
    epilogue->affine = floats && epilogue->affine_end == work->job->step_count &&
                       work->job->operands[DN_DESTINATION].dtype == DUNNAGE_FLOAT32;
}

dn_epilogue dn_epilogue_after_affine(const dn_epilogue *epilogue)
{
    return (dn_epilogue){.simd = epilogue->simd,
                         .work = epilogue->work,
                         .dtype = epilogue->dtype,
                         .first_step = epilogue->affine_end,
                         .affine_end = epilogue->affine_end,
                         .affine = epilogue->affine,
                         .low = -INFINITY,
                         .high = INFINITY};
}

/* False if the tile's strides do not suit the loop. */
static bool apply_affine(const dn_epilogue *epilogue, const dn_tile *tile, const float *values,
                         int64_t pitch, float *to, int64_t to_pitch)
{
    dn_affine affine = {
        .to = to,
        .from = values,
        .rows = tile->rows,
        .columns = tile->columns,
        .to_row = to_pitch,
        .from_row = pitch,
        .low = epilogue->low,
        .high = epilogue->high,
        .divides = epilogue->divides,
    };

    /* Multiplying by 1 and adding -0 change no number. */
    float constants[] = {1.0F, -0.0F, -0.0F};
    for (int k = FACTOR; k <= SECOND_ADDEND; k++) {
        const dn_argument *term = epilogue->terms[k];
        if (!term || term->operand == DN_NO_OPERAND) {
            constants[k] = term ? constant_of(term) : constants[k];
            affine.terms[k].values = &constants[k];
            continue;
        }
        const dn_tile_strides *at = &tile->operands[term->operand];
        if (at->column_stride != 0 && at->column_stride != 1)
            return false;
        affine.terms[k] = (dn_affine_term){floats_of(epilogue->work, term->operand) + at->offset,
                                           at->row_stride, at->column_stride};
    }
    epilogue->simd->affine(&affine);
    return true;
}

static void evaluate_and_store(dn_evaluator *evaluator, int first_step)
{
    const dn_job *job = evaluator->work->job;
    const dn_tile *tile = evaluator->tile;
    const dn_elements to = dn_elements_of(evaluator->work, DN_DESTINATION);
    const dn_tile_strides at = tile->operands[DN_DESTINATION];
    for (int s = first_step; s < job->step_count; s++) {
        if (s + 1 == job->step_count && dn_evaluate_into(evaluator, &job->steps[s], to, at))
            return;
        dn_evaluate(evaluator, &job->steps[s]);
    }
    dn_evaluate_cast(evaluator, job->operands[DN_DESTINATION].dtype);
    dn_values_store(evaluator->simd, evaluator->x, to, at, tile->rows, tile->columns);
}

static void apply_steps(const dn_epilogue *epilogue, const dn_tile *tile, const float *values,
                        int64_t pitch)
{
    dn_evaluator *evaluator = dn_workspace_take(sizeof *evaluator);
    dn_evaluator_begin(evaluator, epilogue->simd, epilogue->work, tile);
    evaluator->dtype = epilogue->dtype;
    dn_values *room = &evaluator->rooms[0];
    const bool begun = epilogue->affine_end > epilogue->first_step &&
                       apply_affine(epilogue, tile, values, pitch, (void *)room, tile->columns);
    evaluator->x = begun
                       ? room
                       : dn_values_view(epilogue->simd, room, (dn_elements){(uint8_t *)values, 32},
                                        (dn_tile_strides){0, pitch, 1}, tile->rows, tile->columns);
    evaluate_and_store(evaluator, begun ? epilogue->affine_end : epilogue->first_step);
    dn_workspace_give_back(evaluator);
}

void dn_epilogue_apply(const dn_epilogue *epilogue, const dn_tile *tile, const float *values,
                       int64_t pitch)
{
    if (tile->rows == 0 || tile->columns == 0)
        return;
    const dn_tile_strides *to = &tile->operands[DN_DESTINATION];
    float *const destination = (float *)(uintptr_t)epilogue->work->addresses[DN_DESTINATION];
    if (epilogue->affine && to->column_stride == 1 &&
        apply_affine(epilogue, tile, values, pitch, destination + to->offset, to->row_stride))
        return;

    const int64_t columns = DN_MIN(tile->columns, DN_TILE_VALUES), rows = DN_TILE_VALUES / columns;
    for (int64_t row = 0; row < tile->rows; row += rows) {
        for (int64_t column = 0; column < tile->columns; column += columns) {
            dn_tile part = *tile;
            part.rows = DN_MIN(rows, tile->rows - row);
            part.columns = DN_MIN(columns, tile->columns - column);
            for (int i = 0; i < epilogue->work->job->operand_count; i++) {
                dn_tile_strides *at = &part.operands[i];
                at->offset += row * at->row_stride + column * at->column_stride;
            }
            apply_steps(epilogue, &part, values + row * pitch + column, pitch);
        }
    }
}
