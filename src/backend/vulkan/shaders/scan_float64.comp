// A shader of its own, since only some devices can load it.
#version 460
#define WITH_FLOAT64
#include "scan.glsl"
