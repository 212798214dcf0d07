#version 460
#extension GL_EXT_bfloat16 : require
#define ELEMENT bfloat16_t
#include "gemm.glsl"
