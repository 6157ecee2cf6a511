/* A convolution as matrix products. A unit is two pixels of the result.
 *
 * A block of output channels is widened into scratch once. The windows then pass through a small
 * panel.
 *
 * The including file defines `desc`, SOURCE_BYTES, RESULT_BYTES and the two functions below. */
#include "panel.h"
#include "tile.h"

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
        BO_SETTLE(words);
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
        else
            gather_windows(d, x, y, &at, panel, pixels);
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
