// Stands in for an accelerometer: a turning shaft, whose bearing starts to knock at window 40.
// Replace this file with your sensor's driver.
#include "board.h"
#include "sensor.h"

enum { PERIOD_US = 250, FIRST_FAULTY_WINDOW = 40, KNOCK_EVERY = 11 };

bool sensor_read(float *window, uint32_t count, uint32_t number) {
    uint32_t noise = number * 2654435761u + 1;
    float position = 0, speed = 1;
    for (uint32_t i = 0; i < count; i++) {
        board_sleep_us(PERIOD_US);
        position += 0.4f * speed;
        speed -= 0.4f * position;
        noise = noise * 1664525u + 1013904223u;
        window[i] = position + (float)(int32_t)noise * 0x1p-35f;
        if (number >= FIRST_FAULTY_WINDOW && i % KNOCK_EVERY == 0)
            window[i] += 4;
    }
    return true;
}
