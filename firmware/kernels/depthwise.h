/* A convolution in which each channel of the result has one source channel. A unit is a pixel.
 *
 * Channels go a block at a time, in strips of four or of one. Each tap is an offset from the
 * window's corner, so a tap in the padding is just another offset.
 *
 * The including file defines `desc`, SOURCE_BYTES, RESULT_BYTES and the two functions below. */
#include "window.h"

/* Where a strip's channels are, in bytes from the start of a pixel. */
typedef struct __attribute__((may_alias)) {
    uint32_t source, result;
} strip_place;

/* The number of strips of each width. */
typedef struct {
    uint32_t wide, single;
} strip_counts;

/* `quad_channels` channels go in fours, and the rest one by one. */
BO_INLINE strip_counts count_strips(const desc *d, uint32_t first, uint32_t stop) {
    int32_t fours = bo_max(bo_min((int32_t)stop, (int32_t)d->quad_channels) - (int32_t)first, 0);
    uint32_t wide = ((uint32_t)fours + 3) / 4;
    return (strip_counts){wide, stop - first - (uint32_t)fours};
}

APART void list_inner_taps(const desc *d, bo_word *offsets) {
    uint32_t row = 0;
    BO_TIMES(d->taps_y, {
        uint32_t offset = row;
        BO_TIMES(d->taps_x, {
            *offsets++ = offset;
            offset += d->step_x * d->pixel_bytes;
        });
        row += d->step_y * d->width * d->pixel_bytes;
    });
}

APART void list_border_taps(const desc *d, uint32_t top, uint32_t left, uintptr_t first,
                            bo_word *restrict offsets) {
    cursor at = {.top = top, .left = left};
    EACH_TAP(d, &at, 0, (uintptr_t)d->scratch - first, *offsets++ = tap;);
}

/* `tables` holds the offsets of an inner window, and after them room for those of another. */
BO_INLINE const bo_word *taps_of(const desc *d, const cursor *at, uintptr_t first,
                                 bo_word *tables) {
    if (is_inner(d, at))
        return tables;
    list_border_taps(d, at->top, at->left, first, tables + d->taps);
    return tables + d->taps;
}

#if SOURCE_BYTES == 4
typedef float sum_type;
#else
typedef int32_t sum_type;
#endif

/* In scratch each tap's weights follow, in TAP_WORDS words. */
typedef struct __attribute__((may_alias)) {
    strip_place place;
    sum_type biases[4];
    float scales[4];
} strip;

BO_INLINE void describe_lane(const desc *d, strip *s, int lane, uint32_t channel);
BO_INLINE void finish(const desc *d, const strip *s, sum_type *sums, int lanes, void *y,
                      int clamped);

#define TAP_WORDS(lanes) ((lanes) == 1 ? 1 : SOURCE_BYTES == 4 ? 4 : 2)

/* An int8 word widens to channels 0 and 2, then 1 and 3. */
#define WORD_OF(lane) (SOURCE_BYTES == 1 ? (lane) % 2 : (lane) / 2)
#define HALF_OF(lane) (SOURCE_BYTES == 1 ? (lane) / 2 : (lane) % 2)

BO_INLINE strip *fill_strip(const desc *d, strip *s, uint32_t channel, int lanes) {
    s->place = (strip_place){(lanes == 1 ? channel / d->outputs : channel) * SOURCE_BYTES,
                             channel * RESULT_BYTES};
    BO_UNROLLED(i, lanes) describe_lane(d, s, i, channel + (uint32_t)i);
    bo_word *words = (bo_word *)(s + 1);
    uint32_t apart = d->w_channel;
    uintptr_t first = (uintptr_t)d->weights + d->w_first + channel * apart;
#if SOURCE_BYTES == 4
    EACH_WEIGHT(d, first, {
        BO_UNROLLED(i, lanes) words[i] = *(const bo_word *)(weight + (uint32_t)i * apart);
        words += lanes;
    });
#else
    int32_t zeros[4];
    BO_UNROLLED(i, lanes) zeros[i] = d->zeros[channel + (uint32_t)i];
    EACH_WEIGHT(d, first, {
        int32_t values[4];
        BO_UNROLLED(i, lanes) values[i] = *(const int8_t *)(weight + (uint32_t)i * apart);
        BO_UNROLLED(i, lanes)
        ((bo_half *)words)[2 * WORD_OF(i) + HALF_OF(i)] = (int16_t)(values[i] - zeros[i]);
        words += TAP_WORDS(lanes);
    });
    /* A single lane multiplies the source as it is, so its zero point goes into the bias. */
    if (lanes == 1 && SOURCE_BYTES == 1) {
        const bo_word *weight = words;
        BO_TIMES(d->taps, s->biases[0] -= d->x_zero * bo_low(*--weight););
    }
#endif
    return (strip *)words;
}

/* A last strip of four that is not full overlaps the one before. */
APART void fill_strips(const desc *d, strip *s, uint32_t channel, strip_counts counts) {
    for (; counts.wide; counts.wide--, channel += 4)
        s = fill_strip(d, s, (uint32_t)bo_min((int32_t)channel, (int32_t)d->quad_channels - 4), 4);
    for (; counts.single; counts.single--)
        s = fill_strip(d, s, channel++, 1);
}

/* Adds tap `i`. Loads that follow each other overlap, so they are kept together. */
BO_INLINE void add_tap(sum_type *sums, int lanes, uintptr_t x, const bo_word *offsets,
                       const bo_word *weights, int i, uint32_t centring) {
    weights += i * TAP_WORDS(lanes);
#if SOURCE_BYTES == 4
    (void)centring;
    const float *source = (const float *)(x + offsets[i]);
    BO_UNROLLED(j, lanes) sums[j] += source[j] * ((const float *)weights)[j];
#else
    uint32_t value, w[2], wide[2];
    if (lanes == 1) {
        if (SOURCE_BYTES == 1)
            __asm__ volatile("ldr %0, %2\n\tldr %1, %3\n\tldrsb %0, [%4, %0]"
                             : "=&r"(value), "=&r"(w[0])
                             : "m"(offsets[i]), "m"(weights[0]), "r"(x));
        else
            value = (uint32_t)*(const bo_half *)(x + offsets[i]), w[0] = weights[0];
        sums[0] = bo_mac(sums[0], value, 0, w[0], 0);
        return;
    }
    if (SOURCE_BYTES == 1) {
        __asm__ volatile("ldr %0, %3\n\tldr %1, %4\n\tldr %2, %5\n\tldr %0, [%6, %0]"
                         : "=&r"(value), "=&r"(w[0]), "=&r"(w[1])
                         : "m"(offsets[i]), "m"(weights[0]), "m"(weights[1]), "r"(x));
        BO_UNROLLED(j, 2) wide[j] = bo_widen(value, j, centring);
    } else {
        __asm__ volatile("ldr %1, %4\n\tldr %2, %5\n\tldr %3, %6\n\t"
                         "ldr %0, [%7, %1]\n\tldr %1, [%8, %1]"
                         : "=&r"(wide[0]), "=&r"(wide[1]), "=&r"(w[0]), "=&r"(w[1])
                         : "m"(offsets[i]), "m"(weights[0]), "m"(weights[1]), "r"(x), "r"(x + 4));
    }
    BO_UNROLLED(j, 4)
    sums[j] = bo_mac(sums[j], wide[WORD_OF(j)], HALF_OF(j), w[WORD_OF(j)], HALF_OF(j));
    /* The sums are due here, or the compiler would hoard the operands of all taps. */
    __asm__ volatile("" : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]));
#endif
}

/* With `nine`, the window is known to have nine taps. */
BO_INLINE const strip *run_strip(const desc *d, const strip *s, int lanes, uintptr_t x, uintptr_t y,
                                 const bo_word *offsets, int nine, int clamped) {
    sum_type sums[4];
    BO_UNROLLED(i, lanes) sums[i] = s->biases[i];
    const bo_word *weights = (const bo_word *)(s + 1);
    uint32_t centring = d->centring;
    const int width = lanes;
    x += s->place.source;
    BO_IN_STEPS_OF(3, nine ? 0 : d->taps, {
        BO_UNROLLED(i, lanes) add_tap(sums, width, x, offsets, weights, i, centring);
        offsets += lanes;
        weights += lanes * TAP_WORDS(width);
    });
    if (nine) {
        BO_UNROLLED(i, 9) add_tap(sums, lanes, x, offsets, weights, i, centring);
        weights += 9 * TAP_WORDS(lanes);
    }
    BO_BARRIER();
    finish(d, s, sums, lanes, (void *)(y + s->place.result), clamped);
    return (const strip *)weights;
}

BO_INLINE void run_pixels(const desc *d, bo_word *tables, strip_counts counts, uint32_t begin,
                          uint32_t end, int nine, int clamped) {
    cursor at = cursor_at(d, begin);
    const strip *strips = (const strip *)(tables + 2 * d->taps);
    uintptr_t singles =
        (uintptr_t)strips + counts.wide * (sizeof *strips + 4 * TAP_WORDS(4) * d->taps);
    uintptr_t stop = singles + counts.single * (sizeof *strips + 4 * d->taps);
    BO_TIMES(end - begin, {
        uintptr_t x = corner(d, &at, d->x), y = (uintptr_t)d->y + at.out;
        const bo_word *offsets = taps_of(d, &at, x, tables);
        const strip *s = strips;
        BO_BARRIER();
        while ((uintptr_t)s != singles)
            s = run_strip(d, s, 4, x, y, offsets, nine, clamped);
        while ((uintptr_t)s != stop)
            s = run_strip(d, s, 1, x, y, offsets, nine, clamped);
        advance(d, &at);
    });
}

#define PIXEL_LOOP(name, nine, clamped)                                                            \
    __attribute__((noinline, unused)) static void name(                                            \
        const desc *d, bo_word *tables, strip_counts counts, uint32_t begin, uint32_t end) {       \
        run_pixels(d, tables, counts, begin, end, nine, clamped);                                  \
    }

PIXEL_LOOP(run_any, 0, 0)
PIXEL_LOOP(run_nine, 1, 0)
PIXEL_LOOP(run_any_clamped, 0, 1)
PIXEL_LOOP(run_nine_clamped, 1, 1)

BO_INLINE void convolve(const desc *in_flash, uint32_t begin, uint32_t end, uint32_t clamped) {
    desc copy = *in_flash;
    const desc *d = &copy;
    bo_word *tables = fill_padding(d);
    list_inner_taps(d, tables);
    uint32_t first = 0;
    do {
        uint32_t stop = (uint32_t)bo_min((int32_t)(first + d->block), (int32_t)d->channels);
        strip_counts counts = count_strips(d, first, stop);
        fill_strips(d, (strip *)(tables + 2 * d->taps), first, counts);
        int nine = SOURCE_BYTES < 4 && d->taps == 9;
        (clamped ? (nine ? run_nine_clamped : run_any_clamped)
                 : (nine ? run_nine : run_any))(d, tables, counts, begin, end);
        first = stop;
    } while (first != d->channels);
}
