/* Depthwise convolution of int8 to int8. */
#include "depthwise_s8_desc.h"

typedef bo_depthwise_s8_desc desc;
#define SOURCE_BYTES 1
#define RESULT_BYTES 1
#include "depthwise.h"

BO_INLINE void describe_lane(const desc *d, strip *s, int lane, uint32_t channel) {
    s->scales[lane] = d->scales[channel];
    s->biases[lane] = (int32_t)d->biases[channel];
}

BO_INLINE void finish(const desc *d, const strip *s, int32_t *sums, int lanes, void *y,
                      int clamped) {
    bo_requantise(sums, lanes, s->scales, d->y_zero);
    bo_bounds bounds = {bo_lanes_of(d->low), bo_lanes_of(d->high)};
    bo_store_s8(y, sums, lanes, clamped ? &bounds : NULL);
}

void bo_depthwise_s8(const desc *d, uint32_t begin, uint32_t end) {
    convolve(d, begin, end, d->clamped);
}
