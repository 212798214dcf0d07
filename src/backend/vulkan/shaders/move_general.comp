#version 460
#include "move_general.glsl"
