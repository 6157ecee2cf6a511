// An application like a user's, whose sensor is a tape in flash and whose radio is the FRAM.
// The serial port stays off, because it would draw more than the network does.
#include "board.h"
#include "bytes.h"
#include "harness.h"
#include "port.h"

static const bo_image *const image = &bo_this_image;

static uint32_t padded(uint32_t size) {
    return (size + 3) & ~3u;
}

bool bo_port_sample(bo_sample *sample) {
    const bo_model *model = image->models;
    uint32_t index = sample->number - image->tape_first, input_bytes = padded(model->input_bytes);
    if (index >= image->tape_count)
        return false;
    const uint8_t *entry =
        image->tape + index * (sizeof(bo_cue) + input_bytes + model->target_bytes);
    const bo_cue *cue = (const bo_cue *)entry;
    sample->label = cue->label;
    sample->learn = cue->learn;
    sample->baseline = cue->baseline;
    bo_transfer(sample->input, cue + 1, model->input_bytes);
    bo_transfer(sample->targets, entry + sizeof *cue + input_bytes, model->target_bytes);
    return true;
}

void bo_port_result(const bo_control *result, const void *output) {
    uint32_t size = image->models->output_bytes, index = result->sample - image->tape_first;
    if (index >= image->tape_count)
        return;
    uint32_t address = image->results + index * (sizeof *result + size);
    board_fram_write(address, result, sizeof *result);
    if (output)
        board_fram_write(address + sizeof *result, output, size);
    board_fram_sleep();
}

bo_status tape_play(void) {
    bo_status status = bo_init();
    while (status == BO_OK || status == BO_DONE || status == BO_WAITING)
        status = bo_step();
    return status;
}
