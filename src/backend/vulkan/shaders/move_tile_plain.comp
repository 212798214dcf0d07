#version 460
#define PLAIN
#include "move_tile.glsl"
