/* The gradient of an int8 convolution by its input, from int16 errors to floats. */
#include "conv_s8_gradient_desc.h"

typedef bo_conv_s8_gradient_desc desc;
#define SOURCE_BYTES 2
#define RESULT_BYTES 4
#include "conv.h"

BO_INLINE void describe_tile(const desc *d, tile_header *tile, uint32_t channel) {
    (void)channel;
    BO_UNROLLED(i, 4) {
        tile->scales[i] = *d->peak * d->factor;
        tile->biases[i] = 0;
    }
}

BO_INLINE void run_product(const desc *d, product *p) {
    (void)d;
    multiply_to_floats(p);
}

void bo_conv_s8_gradient(const desc *d, uint32_t begin, uint32_t end) {
    convolve(d, begin, end);
}
