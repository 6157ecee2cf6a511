/* A gain and a shift for each of `depth` channels. A unit is an element. */
#include "batch_norm_desc.h"
#include "loops.h"

void bo_batch_norm_s8(const bo_batch_norm_s8_desc *d, uint32_t begin, uint32_t end) {
    const int8_t *x = d->x + begin;
    int8_t *y = d->y + begin;
    int32_t x_zero = d->x_zero, y_zero = d->y_zero, low = d->low - y_zero, high = d->high - y_zero;
    BO_EACH_CELL(d->depth, begin, end, {
        const float *gain = d->gains + first, *shift = d->shifts + first;
        BO_TIMES(n, {
            int32_t steps = bo_round((float)(*x++ - x_zero) * *gain++ + *shift++);
            *y++ = (int8_t)(bo_min(bo_max(steps, low), high) + y_zero);
        });
    });
}

void bo_batch_norm_f32(const bo_batch_norm_f32_desc *d, uint32_t begin, uint32_t end) {
    const float *x = d->x + begin;
    float *y = d->y + begin, low = d->low, high = d->high;
    BO_EACH_CELL(d->depth, begin, end, {
        const float *gain = d->gains + first, *shift = d->shifts + first;
        BO_TIMES(n, *y++ = bo_clamp(*x++ * *gain++ + *shift++, low, high););
    });
}

void bo_batch_norm_gradient(const bo_batch_norm_gradient_desc *d, uint32_t begin, uint32_t end) {
    const float *error = d->error + begin;
    float *gradient = d->gradient + begin, factor = d->factor;
    BO_EACH_CELL(d->depth, begin, end, {
        const float *gain = d->gains + first;
        BO_TIMES(n, *gradient++ = *error++ * (*gain++ * factor););
    });
}
