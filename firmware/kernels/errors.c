/* Prepares an int8 layer's errors for its backward pass, and updates its biases.
 *
 * Each error is multiplied by its channel's weight scale, and all of them then share one scale
 * that makes the largest, the peak, as large as the sums allow. */
#include "errors_desc.h"
#include "sums.h"

/* Without their signs, the bits of floats are ordered as their magnitudes are. */
BO_INLINE void look(const bo_word *error, uint32_t apart, int lanes, uint32_t *largest,
                    float *sum) {
    uint32_t bits[4];
    BO_UNROLLED(i, lanes) bits[i] = error[(uint32_t)i * apart];
    BO_UNROLLED(i, lanes) {
        if (sum)
            *sum += bo_float(bits[i]);
        __asm__("cmp %0, %1, lsl #1\n\tit lo\n\tlsllo %0, %1, #1"
                : "+r"(*largest)
                : "r"(bits[i])
                : "cc");
    }
}

/* A unit is a channel. */
BO_INLINE void survey(const bo_survey_desc *d, uint32_t begin, uint32_t end, uint32_t pixels,
                      int learns) {
    uint32_t channels = d->channels, channel = begin;
    uint32_t peak = bo_if_below(0, begin, bo_bits(*d->peak), bo_bits(1e-30f));
    uint32_t noise = bo_hash(d->seed, d->control->sample, 0) + begin * 0x9E3779B9u;
    float rate = d->control->learning_rate * d->factor;
    const float *errors = d->errors, *scales = d->scales;
    int32_t *biases = d->biases;
    do {
        const bo_word *error = (const bo_word *)errors + channel;
        uint32_t largest = 0;
        float sum = 0, scale = scales[channel];
        if (__builtin_constant_p(pixels))
            look(error, 0, 1, &largest, &sum);
        else
            BO_BY_FOURS(pixels, {
                look(error, channels, lanes, &largest, learns ? &sum : NULL);
                error += lanes * channels;
            });
        uint32_t scaled = bo_bits(bo_float(largest >> 1) * scale);
        peak = bo_if_below(peak, scaled, scaled, peak);
        if (learns) {
            int32_t change = BO_SATURATE(bo_round(rate * sum / scale + bo_dither(noise)), 30);
            biases[channel] = BO_SATURATE(BO_SATURATE(biases[channel], 31) + change, 31);
            noise += 0x9E3779B9u;
        }
    } while (++channel != end);
    *d->peak = bo_float(peak);
}

void bo_survey(const bo_survey_desc *d, uint32_t begin, uint32_t end) {
    if (d->pixels == 1)
        d->learns ? survey(d, begin, end, 1, 1) : survey(d, begin, end, 1, 0);
    else
        d->learns ? survey(d, begin, end, d->pixels, 1) : survey(d, begin, end, d->pixels, 0);
}

/* A unit is a pixel. */
void bo_narrow(const bo_narrow_desc *d, uint32_t begin, uint32_t end) {
    uint32_t channels = d->channels;
    const float *error = d->errors + begin * channels, *scales = d->scales;
    int16_t *narrow = d->narrow + begin * channels;
    float gain = d->limit / *d->peak;
    BO_TIMES(end - begin, {
        const float *scale = scales;
        BO_BY_FOURS(channels, {
            float values[lanes];
            int32_t levels[lanes];
            BO_UNROLLED(i, lanes) values[i] = error[i] * scale[i];
            BO_UNROLLED(i, lanes) values[i] *= gain;
            BO_UNROLLED(i, lanes) levels[i] = bo_round(values[i]);
            BO_UNROLLED(i, lanes) narrow[i] = (int16_t)levels[i];
            error += lanes, scale += lanes, narrow += lanes;
        });
    });
}
