/* A convolution as matrix products. A unit is two pixels of the result.
 *
 * A block of output channels is widened into scratch once. The windows then pass through a small
 * panel. The second row of a pair is stored first, so a last pixel without a partner can lend its
 * address to whatever is in that row.
 *
 * The including file defines `desc`, SOURCE_BYTES, RESULT_BYTES and the two functions below. */
#include "tile.h"
#include "window.h"

BO_INLINE void describe_tile(const desc *d, tile_header *tile, uint32_t channel);
BO_INLINE void run_product(const desc *d, product *p);

#if SOURCE_BYTES < 4
/* Frozen weights come in the tile's order: a word of zero points, then words of four weights. */
APART const bo_word *widen_tile(const desc *d, const bo_word *packed, bo_word *tile) {
    uint32_t zero_points = *packed++, offsets[4];
    BO_UNROLLED(i, 4) offsets[i] = bo_centring(bo_lane(zero_points, i));
    BO_TIMES(d->words / 2, {
        uint32_t words[4];
        BO_UNROLLED(i, 4) words[i] = packed[i];
        BO_UNROLLED(i, 4) {
            tile[i] = bo_widen(words[i], 0, offsets[i]);
            tile[i + 4] = bo_widen(words[i], 1, offsets[i]);
        }
        packed += 4;
        tile += 8;
    });
    return packed;
}
#endif

/* Any other weights are collected one by one. Widening pairs bytes 0 and 2, then 1 and 3. */
APART void collect_tile(const desc *d, uintptr_t first, bo_word *tile) {
    uint32_t lanes[4], k = 0, depth = d->depth, along = d->w_input;
    BO_UNROLLED(i, 4) lanes[i] = (uint32_t)bo_min(i, (int32_t)d->outputs - 1) * d->w_output;
    if (SOURCE_BYTES < 4)
        BO_UNROLLED(i, 8) tile[4 * d->words - 8 + (uint32_t)i] = 0;
    EACH_WEIGHT(d, first, {
        uintptr_t from = weight;
        BO_TIMES(depth, {
            uint32_t values[4];
            BO_UNROLLED(i, 4)
            values[i] = SOURCE_BYTES == 4 ? *(const bo_word *)(from + lanes[i])
                                          : (uint32_t)*(const int8_t *)(from + lanes[i] + 1);
            uint32_t place = SOURCE_BYTES == 1 ? (k & ~3u) * 4 + (k & 1) * 8 + (k >> 1 & 1)
                                               : (k & ~1u) * 4 + (k & 1);
            BO_UNROLLED(i, 4) {
                if (SOURCE_BYTES == 4)
                    tile[4 * k + (uint32_t)i] = values[i];
                else
                    ((bo_half *)tile + place)[2 * i] = (int16_t)values[i];
            }
            from += along;
            k++;
        });
    });
}

/* Puts the word `source` at `slot` in a row of the panel, and returns the next slot. */
BO_INLINE bo_word *put(bo_word *slot, uint32_t source, uint32_t offsets) {
    if (SOURCE_BYTES > 1) {
        slot[0] = source;
        return slot + 2;
    }
    slot[0] = bo_widen(source, 0, offsets);
    slot[2] = bo_widen(source, 1, offsets);
    return slot + 4;
}

BO_INLINE bo_word *put_run(bo_word *slot, uintptr_t run, uint32_t words, uint32_t offsets) {
    const bo_loose_word *source = (const bo_loose_word *)run;
    BO_BY_FOURS(words, {
        uint32_t loaded[lanes];
        BO_UNROLLED(i, lanes) loaded[i] = source[i];
        BO_UNROLLED(i, lanes) slot = put(slot, loaded[i], offsets);
        source += lanes;
    });
    return slot;
}

/* Copies whole words. The next run overwrites what is too much. */
BO_INLINE uint8_t *stage_run(uint8_t *stage, uintptr_t run, uint32_t bytes) {
    const bo_loose_word *source = (const bo_loose_word *)run;
    bo_loose_word *copy = (bo_loose_word *)stage;
    BO_TIMES((bytes + 3) / 4, *copy++ = *source++;);
    return stage + bytes;
}

/* Where taps are no whole words, a window is first made one run at `stage`. */
BO_INLINE void gather_windows(const desc *d, const void *x, uintptr_t y, cursor *cursor_kept,
                              bo_word *row, uint32_t pixels, uint8_t *stage, int staged) {
    cursor at = *cursor_kept;
    uint32_t offsets = bo_centring(d->x_zero), tap_bytes = d->depth * SOURCE_BYTES;
    uint32_t hop = 1, words = d->words;
    BO_TIMES(pixels, {
        bo_word *slot = row;
        uint8_t *end = stage;
        uintptr_t first = corner(d, &at, x);
        if (is_inner(d, &at)) {
            uint32_t bytes = d->taps_x * tap_bytes, down = d->step_y * d->width * d->pixel_bytes;
            BO_TIMES(d->taps_y, {
                if (staged)
                    end = stage_run(end, first, bytes);
                else
                    slot = put_run(slot, first, (bytes + 3) / 4, offsets);
                first += down;
            });
        } else {
            EACH_TAP(d, &at, first, d->scratch, {
                if (staged)
                    end = stage_run(end, tap, tap_bytes);
                else
                    slot = put_run(slot, tap, (tap_bytes + 3) / 4, offsets);
            });
        }
        if (staged)
            put_run(slot, (uintptr_t)stage, d->stage_words, offsets);
        row[2 * words] = row[2 * words + (hop == 1)] = y + at.out;
        row += hop;
        hop ^= 2 * words;
        advance(d, &at);
    });
    *cursor_kept = at;
}

APART void gather_direct(const desc *d, const void *x, uintptr_t y, cursor *at, bo_word *panel,
                         uint32_t pixels) {
    gather_windows(d, x, y, at, panel, pixels, NULL, 0);
}

APART void gather_staged(const desc *d, const void *x, uintptr_t y, cursor *at, bo_word *panel,
                         uint32_t pixels) {
    gather_windows(d, x, y, at, panel, pixels, (uint8_t *)d->scratch + 4 * d->pad_words, 1);
}

/* Windows of one pixel, in the source's own order. */
APART void gather_points(const desc *d, uintptr_t x, uintptr_t y, bo_word *row, uint32_t pixels) {
    uint32_t offsets = bo_centring(d->x_zero), words = d->words;
    uint32_t trips = (d->depth * SOURCE_BYTES + 3) / 4;
    do {
        const bo_loose_word *one = (const bo_loose_word *)x;
        uint32_t partner = pixels > 1;
        const bo_loose_word *other = (const bo_loose_word *)(x + partner * d->pixel_bytes);
        bo_word *slot = row;
        BO_TIMES(trips, {
            uint32_t a = *one++, b = *other++;
            put(slot + 1, b, offsets);
            slot = put(slot, a, offsets);
        });
        row += 2 * words;
        *row++ = y;
        *row++ = y + partner * d->out_column;
        x += 2 * d->pixel_bytes;
        y += 2 * d->out_column;
        pixels -= 2;
    } while ((int32_t)pixels > 0);
}

/* A tile has four results, so with fewer channels they go through scratch after the panel. */
APART void run_narrow_product(const desc *d, product *p) {
    bo_word *addresses = (bo_word *)p->panel + 2 * d->words, *spare = (bo_word *)p->panel_end;
    do {
        BO_UNROLLED(i, 2) {
            spare[0] = addresses[1 - i];
            addresses[1 - i] = (uintptr_t)(spare + 1);
            spare += 1 + RESULT_BYTES;
        }
        addresses += 2 * d->words + 2;
    } while (addresses < (bo_word *)p->panel_end);
    run_product(d, p);
    const bo_word *kept = p->panel_end;
    do {
        uint8_t *y = (uint8_t *)*kept;
        const uint8_t *result = (const uint8_t *)(kept + 1);
        BO_TIMES(d->outputs, {
            __builtin_memcpy(y, result, RESULT_BYTES);
            y += RESULT_BYTES;
            result += RESULT_BYTES;
        });
        kept += 1 + RESULT_BYTES;
    } while (kept != spare);
}

BO_INLINE void run_block(const desc *d, product *p, uint32_t group, uint32_t pixel, uint32_t stop) {
    const uint8_t *x = (const uint8_t *)d->x + group * d->depth * SOURCE_BYTES;
    uintptr_t y = (uintptr_t)d->y + group * d->outputs * RESULT_BYTES;
    bo_word *panel = (bo_word *)p->block_end;
    cursor at = cursor_at(d, pixel);
    p->panel = panel;
    do {
        uint32_t pixels = (uint32_t)bo_min((int32_t)(stop - pixel), (int32_t)d->panel_pixels);
        if (d->pointwise)
            gather_points(d, (uintptr_t)x + pixel * d->pixel_bytes, y + pixel * d->out_column,
                          panel, pixels);
        else if (d->stage_words)
            gather_staged(d, x, y, &at, panel, pixels);
        else
            gather_direct(d, x, y, &at, panel, pixels);
        p->panel_end = panel + (pixels + 1) / 2 * (2 * d->words + 2);
        if (d->outputs < 4)
            run_narrow_product(d, p);
        else
            run_product(d, p);
        pixel += pixels;
    } while (pixel != stop);
}

/* The descriptor is read over and over, so it is copied out of flash first. */
BO_INLINE void convolve(const desc *in_flash, uint32_t begin, uint32_t end) {
    desc copy = *in_flash;
    const desc *d = &copy;
    product p;
    p.block = fill_padding(d) + d->stage_words + 1;
    p.words = d->words;
    const bo_word *packed = d->weights;
    uint32_t stop = (uint32_t)bo_min((int32_t)(2 * end), (int32_t)d->pixels), group = 0;
    do {
        uint32_t next = 0;
        do {
            tile_header *tile = (tile_header *)p.block;
            uint32_t last = (uint32_t)bo_min((int32_t)(next + d->block), (int32_t)d->outputs);
            do {
                /* A last tile that is not full overlaps the one before. */
                uint32_t channel =
                    (uint32_t)bo_max(bo_min((int32_t)next, (int32_t)d->outputs - 4), 0);
                bo_word *words = (bo_word *)(tile + 1);
                describe_tile(d, tile, group * d->outputs + channel);
                tile->offset = channel * RESULT_BYTES;
                tile->end = words + 4 * d->words;
#if SOURCE_BYTES < 4
                if (d->frozen)
                    packed = widen_tile(d, packed, words);
                else
#endif
                    collect_tile(d,
                                 (uintptr_t)packed + d->w_first + group * d->w_group +
                                     channel * d->w_output,
                                 words);
                tile = (tile_header *)tile->end;
                next += 4;
            } while (next < last);
            p.block_end = tile;
            run_block(d, &p, group, 2 * begin, stop);
        } while (next < d->outputs);
    } while (++group != d->groups);
}
