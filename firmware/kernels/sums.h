/* What becomes of a finished sum of products: an int8 output, or a change to a weight. */
#ifndef BO_SUMS_H
#define BO_SUMS_H

#include "halves.h"

/* A function of its own has all the registers, and takes the same time whoever calls it. */
#define APART __attribute__((noinline)) static

/* Keeps the compiler from moving instructions across, so that loads stay together and overlap. */
#define BO_BARRIER() __asm__ volatile("" ::: "memory")

/* `yes` if a < b and otherwise `no`, in the same time either way. */
BO_INLINE uint32_t bo_if_below(uint32_t a, uint32_t b, uint32_t yes, uint32_t no) {
    __asm__("cmp %1, %2\n\tit hs\n\tmovhs %0, %3" : "+r"(yes) : "r"(a), "r"(b), "r"(no) : "cc");
    return yes;
}

/* Each stage takes all lanes before the next, since the FPU stalls on its own latest result. */
BO_INLINE void bo_requantise(int32_t *sums, int lanes, const float *scales, int32_t zero_point) {
    float steps[4];
    BO_UNROLLED(i, lanes) steps[i] = (float)sums[i];
    BO_UNROLLED(i, lanes) steps[i] *= scales[i];
#if BO_DSP
    BO_UNROLLED(i, lanes) sums[i] = bo_round(steps[i]);
    BO_UNROLLED(i, lanes) sums[i] = BO_SATURATE(__builtin_arm_qadd(sums[i], zero_point), 8);
#else
    BO_UNROLLED(i, lanes) sums[i] = bo_quantise(steps[i], zero_point);
#endif
}

/* The lowest and the highest int8 output, in every lane. */
typedef struct {
    uint32_t lows, highs;
} bo_bounds;

BO_INLINE void bo_store_s8(int8_t *y, const int32_t *levels, int lanes, const bo_bounds *bounds) {
    if (!bounds)
        BO_UNROLLED(i, lanes) y[i] = (int8_t)levels[i];
    else if (lanes == 4)
        *(bo_loose_word *)y = bo_lanes_clamp(bo_lanes_pack(levels), bounds->lows, bounds->highs);
    else
        BO_UNROLLED(i, lanes)
    y[i] = (int8_t)bo_lanes_clamp((uint32_t)levels[i], bounds->lows, bounds->highs);
}

/* A number from -0.5 to 0.5. Added before rounding, it keeps the mean of small changes. */
BO_INLINE float bo_dither(uint32_t hash) {
    return bo_float(hash >> 9 | 0x3F800000u) - 1.5f;
}

/* A weight that learns is an int16 whose high byte is the int8 weight. */
BO_INLINE void bo_nudge(bo_half *weight, float change) {
    *weight = (int16_t)BO_SATURATE(*weight + BO_SATURATE(bo_round(change), 17), 16);
}

#endif
