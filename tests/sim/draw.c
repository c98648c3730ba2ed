#include "draw.h"

static uint64_t stream;

uint64_t draw_next(uint64_t *state)
{
    uint64_t value = *state += UINT64_C(0x9e3779b97f4a7c15);
    value = (value ^ value >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    value = (value ^ value >> 27) * UINT64_C(0x94d049bb133111eb);
    return value ^ value >> 31;
}

void draw_restart(uint64_t seed)
{
    stream = draw_next(&seed);
}

uint64_t draw(uint64_t n)
{
    return draw_next(&stream) % n;
}

uint64_t draw_scale(uint64_t max)
{
    return max == 0 ? 0 : draw((max >> draw(sa2a_log2(max) + 1)) + 1);
}

bool one_in(uint64_t n)
{
    return n != 0 && draw(n) == 0;
}
