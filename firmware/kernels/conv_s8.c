/* Convolution of int8 to int8. */
#include "conv_s8_desc.h"

typedef bo_conv_s8_desc desc;
#define SOURCE_BYTES 1
#define RESULT_BYTES 1
#include "conv.h"

BO_INLINE void describe_tile(const desc *d, tile_header *tile, uint32_t channel) {
    const bo_word *scales = (const bo_word *)d->scales + channel, *biases = d->biases + channel;
    uint32_t words[8];
    BO_UNROLLED(i, 8) words[i] = i < 4 ? scales[i] : biases[i - 4];
    BO_UNROLLED(i, 8)((bo_word *)tile)[i] = words[i];
}

BO_INLINE void run_product(const desc *d, product *p) {
    p->zero_point = d->y_zero;
    if (d->clamped) {
        p->bounds = (bo_bounds){bo_lanes_of(d->low), bo_lanes_of(d->high)};
        multiply_to_clamped_bytes(p);
    } else {
        multiply_to_bytes(p);
    }
}

void bo_conv_s8(const desc *d, uint32_t begin, uint32_t end) {
    convolve(d, begin, end);
}
