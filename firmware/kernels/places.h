/* A chunk of pixels as a list, along which the updates of convolutions sum.
 * The including file defines `desc` and SOURCE_BYTES. */
#ifndef BO_PLACES_H
#define BO_PLACES_H

#include "window.h"

enum { ERROR_BYTES = SOURCE_BYTES == 1 ? 2 : 4 };

/* Where a pixel's window and error are. `source` is the pixel under the tap at hand. */
typedef struct __attribute__((may_alias)) {
    uint32_t top, left, out;
    uintptr_t source;
} place;

/* One more place follows, wholly in the padding, as a partner for an odd last pixel. */
APART void list_places(const desc *d, place *restrict places, uint32_t pixel, uint32_t count) {
    cursor at = cursor_at(d, pixel);
    BO_TIMES(count, {
        places->top = at.top, places->left = at.left, places++->out = at.out;
        advance(d, &at, 1);
    });
    *places = (place){0x40000000u, 0, places[-1].out, 0};
}

APART void point_at_tap(const desc *d, place *places, uint32_t count, uintptr_t x, uint32_t tap) {
    uint32_t down = tap / d->taps_x * d->step_y, across = tap % d->taps_x * d->step_x;
    uint32_t height = d->height, width = d->width, pixel_bytes = d->pixel_bytes;
    uintptr_t pad = (uintptr_t)d->scratch;
    BO_TIMES(count, {
        uint32_t row = places->top + down, column = places->left + across;
        places++->source = bo_if_below(column, bo_if_below(row, height, width, 0),
                                       x + (row * width + column) * pixel_bytes, pad);
    });
}

BO_INLINE float next_dither(uint32_t *noise) {
    return bo_dither(*noise = *noise * 1664525u + 1013904223u);
}

#endif
