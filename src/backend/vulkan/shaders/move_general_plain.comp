#version 460
#define PLAIN
#include "move_general.glsl"
