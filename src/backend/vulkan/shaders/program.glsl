// A move's operands and steps, as kernels/move/program.h lays them out.
//
// A shader that defines PLAIN has no step but SET and BORDER, and so compiles many times faster.
#ifndef PROGRAM_GLSL
#define PROGRAM_GLSL

#include "access.glsl"
#include "steps.glsl"
#include "wide.glsl"
#ifndef PLAIN
#include "element.glsl"
#endif

const uint MAX_OPERANDS = 8, MAX_STEPS = 8, MAX_RANK = 12;

struct Program {
    uvec2 bases[MAX_OPERANDS];
    uvec2 constants[MAX_STEPS][2];
    uint origins[MAX_OPERANDS];
    uint border_axes[MAX_STEPS];
    uint steps[MAX_STEPS];
    uint outline;
};

// The same words as in Program. Given here, they let the driver drop all that the job does not use.
layout(constant_id = 0) const uint OUTLINE = 0;
layout(constant_id = 1) const uint STEP_0 = 0;
layout(constant_id = 2) const uint STEP_1 = 0;
layout(constant_id = 3) const uint STEP_2 = 0;
layout(constant_id = 4) const uint STEP_3 = 0;
layout(constant_id = 5) const uint STEP_4 = 0;
layout(constant_id = 6) const uint STEP_5 = 0;
layout(constant_id = 7) const uint STEP_6 = 0;
layout(constant_id = 8) const uint STEP_7 = 0;

// An outline of one type alone asks for an interpreter of programs that have no other.
const bool SPECIALISED = OUTLINE >= 32;
const uint SOLE_DTYPE = SPECIALISED ? 0 : OUTLINE;

#endif
