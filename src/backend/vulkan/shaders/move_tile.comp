#version 460
#include "move_tile.glsl"
