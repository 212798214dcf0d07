#version 450
// Reads 160 bytes of push constants, and declares more than any device has.
layout(local_size_x = 1) in;
layout(binding = 0) buffer X { int x; };
layout(push_constant) uniform Constants { int first[8]; int table[32]; int unused[64]; };

void main()
{
    x = table[x];
}
