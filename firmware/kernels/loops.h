/* The two ways in which the simple kernels cut their work. brownout.ops._loops counts their trips.
 * A range of units is never empty. */
#ifndef BO_LOOPS_H
#define BO_LOOPS_H

#include "kernel.h"

/* A loop of a fixed, small number of trips, written out. */
#define BO_UNROLLED(i, trips) _Pragma("clang loop unroll(full)") for (int i = 0; i < (trips); i++)

/* A loop of one trip or more, which needs no test before the first. */
#define BO_TIMES(trips, ...)                                                                       \
    do {                                                                                           \
        uint32_t trips_left = (trips);                                                             \
        do {                                                                                       \
            __VA_ARGS__                                                                            \
        } while (--trips_left);                                                                    \
    } while (0)

/* A unit is four of `count` elements, and the last unit is what remains. The body handles `lanes`
 * elements, a constant, and moves its own pointers on. */
#define BO_EACH_QUAD(count, begin, end, ...)                                                       \
    do {                                                                                           \
        uint32_t whole = (uint32_t)bo_min((int32_t)(end), (int32_t)((count) / 4));                 \
        uint32_t singles = ((end) - whole) * ((count) % 4);                                        \
        for (uint32_t quads = whole - (begin); quads; quads--) {                                   \
            enum { lanes = 4 };                                                                    \
            __VA_ARGS__                                                                            \
        }                                                                                          \
        for (; singles; singles--) {                                                               \
            enum { lanes = 1 };                                                                    \
            __VA_ARGS__                                                                            \
        }                                                                                          \
    } while (0)

/* Units come in cells of `depth`. The body handles `n` units of `cell`, from its unit `first`. */
#define BO_EACH_CELL(depth, begin, end, ...)                                                       \
    do {                                                                                           \
        uint32_t cell = (begin) / (depth), first = (begin) - cell * (depth);                       \
        uint32_t units_left = (end) - (begin);                                                     \
        do {                                                                                       \
            uint32_t n = (uint32_t)bo_min((int32_t)((depth) - first), (int32_t)units_left);        \
            units_left -= n;                                                                       \
            __VA_ARGS__                                                                            \
            cell++;                                                                                \
            first = 0;                                                                             \
        } while (units_left);                                                                      \
    } while (0)

#endif
