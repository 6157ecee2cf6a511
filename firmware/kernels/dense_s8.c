/* A frozen int8 dense layer on one row. A unit is four outputs.
 *
 * Each weight is used once, so widening it would cost as much as using it. Instead a half word
 * of two weights, 256 a + b with b stored plus 128, is multiplied as it is by a's input x. A second
 * product, of b alone by 256 y + 127 - x, cancels the stray b x and adds b's own input y. The sum
 * is 256 times too large, so it is shifted every 256 inputs. What is left over is a constant of the
 * output, less 128 times the sum of every y. */
#include "dense_s8_desc.h"
#include "sums.h"

enum { SEGMENT_WORDS = 64 };

/* What comes before the weights of four outputs. */
typedef struct {
    float scales[4];
    int32_t offsets[4];
    int8_t zero_points[4];
} quad_header;

typedef struct {
    int32_t all, odd;
} input_sums;

APART input_sums prepare(const bo_word *x, uint32_t words, bo_word *factors) {
    input_sums sums = {0, 0};
    BO_TIMES(words, {
        uint32_t word = *x++, even = bo_widen(word, 0, 0);
        *factors++ = even;
        *factors++ = word ^ 0x007F007Fu;
        sums.all = bo_dot(sums.all, even, 0x00010001u);
        sums.odd = bo_dot(sums.odd, bo_widen(word, 1, 0), 0x00010001u);
    });
    sums.all += sums.odd;
    return sums;
}

BO_INLINE void add_word(int32_t sums[4], const bo_word *factors, const bo_word *weights) {
    uint32_t x, y, w[4];
    __asm__ volatile("ldr %0, %6\n\tldr %1, %7\n\tldr %2, %8\n\tldr %3, %9\n\t"
                     "ldr %4, %10\n\tldr %5, %11"
                     : "=&r"(x), "=&r"(y), "=&r"(w[0]), "=&r"(w[1]), "=&r"(w[2]), "=&r"(w[3])
                     : "m"(factors[0]), "m"(factors[1]), "m"(weights[0]), "m"(weights[1]),
                       "m"(weights[2]), "m"(weights[3]));
    BO_UNROLLED(i, 4) sums[i] = bo_dot(bo_dot(sums[i], w[i], x), w[i] & 0x00FF00FFu, y);
    __asm__ volatile("" : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]));
}

BO_INLINE void run(const bo_dense_s8_desc *d, uint32_t begin, uint32_t end, int clamped) {
    uint32_t words = d->words;
    bo_word *scratch = d->scratch;
    input_sums inputs = prepare(d->x, words, scratch);
    const quad_header *quad =
        (const quad_header *)((const uint8_t *)d->weights + begin * (sizeof *quad + 16 * words));
    const int32_t *biases = (const int32_t *)d->biases + 4 * begin;
    int8_t *y = (int8_t *)d->y + 4 * begin;
    int32_t zero_point = d->y_zero, excess = 128 * inputs.odd;
    bo_bounds bounds = {bo_lanes_of(d->low), bo_lanes_of(d->high)};
    BO_TIMES(end - begin, {
        const bo_word *weights = (const bo_word *)(quad + 1), *factors = scratch;
        int32_t totals[4];
        BO_UNROLLED(i, 4)
        totals[i] = quad->offsets[i] + biases[i] - excess - quad->zero_points[i] * inputs.all;
        uint32_t left = words;
        do {
            uint32_t segment = (uint32_t)bo_min((int32_t)left, SEGMENT_WORDS);
            int32_t sums[4] = {0, 0, 0, 0};
            left -= segment;
            BO_IN_STEPS_OF(16, segment, {
                BO_UNROLLED(i, lanes) add_word(sums, factors + 2 * i, weights + 4 * i);
                factors += 2 * lanes;
                weights += 4 * lanes;
            });
            BO_UNROLLED(i, 4) totals[i] += sums[i] >> 8;
        } while (left);
        bo_requantise(totals, 4, quad->scales, zero_point);
        bo_store_s8(y, totals, 4, clamped ? &bounds : NULL);
        quad = (const quad_header *)weights;
        biases += 4;
        y += 4;
    });
}

void bo_dense_s8(const bo_dense_s8_desc *d, uint32_t begin, uint32_t end) {
    if (d->clamped)
        run(d, begin, end, 1);
    else
        run(d, begin, end, 0);
}
