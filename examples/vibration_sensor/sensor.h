#ifndef SENSOR_H
#define SENSOR_H

#include <stdbool.h>
#include <stdint.h>

// Fills window `number` with `count` readings. Returns false if the sensor is not ready.
bool sensor_read(float *window, uint32_t count, uint32_t number);

#endif
