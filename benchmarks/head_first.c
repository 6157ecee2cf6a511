// A port that breaks the order of a commit on purpose: each block reaches the FRAM one write late,
// so the last one follows the head that names it. The proofs must notice.
#define bo_port_fram_write write_in_order
#define bo_port_fram_sleep sleep_at_once
#include "../port/nrf52840.c"
#undef bo_port_fram_write
#undef bo_port_fram_sleep

#include "bytes.h"
#include "model.h"

static uint32_t held[BO_SLOT_BYTES / 4], held_for;

static void release(void) {
    if (held_for) {
        write_in_order(held_for, held, sizeof held);
        held_for = 0;
    }
}

void bo_port_fram_write(uint32_t address, const void *data, uint32_t size) {
    if (size == sizeof held) {
        release();
        bo_transfer(held, data, size);
        held_for = address;
    } else {
        write_in_order(address, data, size);
    }
}

void bo_port_fram_sleep(void) {
    release();
    sleep_at_once();
}
