#version 460
// Apart from move_general.comp, since shaderFloat64 is optional.
#define WITH_FLOAT64
#include "move_general.glsl"
