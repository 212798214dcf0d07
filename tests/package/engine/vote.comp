// Finds the best of a frame's scores, and counts a vote for it.
#version 450
#include <dunnage/view.glsl>

layout(push_constant) uniform Arguments { DunnageView scores; };
layout(binding = 0) writeonly buffer Best { uint best; };
layout(binding = 1) buffer Votes { uint votes[]; };

float score(uint i)
{
    return DunnageFloat(dunnage_element(scores, i)).value;
}

void main()
{
    uint found = 0;
    for (uint i = 1; i < scores.count; i++)
        found = score(i) > score(found) ? i : found;
    best = found;
    votes[found]++;
}
