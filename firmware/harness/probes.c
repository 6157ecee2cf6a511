#include <stddef.h>

#include "board.h"
#include "bytes.h"
#include "executor.h"
#include "harness.h"
#include "port.h"
#include "store.h"

#define CHUNK_BYTES 0x8000u
#define MOST_RANGES 8u

static const bo_image *const image = &bo_this_image;

static void nothing(void) {}

static const bo_call calls[] = {{NULL, NULL, 0}, {nothing, NULL, 0}, {NULL, NULL, 0}};
static const bo_slice slices[] = {{.end = 1}, {.call = 1, .end = 1}, {.call = 2, .end = 1}};
static const bo_control factory;
// A charge that never runs out, at any voltage.
static const bo_supply supply = {
    .redo_samples = UINT32_MAX, .full_nj = 1u << 30, .nj_per_mv2 = 1u << 30, .commit_nj = 1};

static bo_model model BOARD_NOINIT;
static uint32_t ranges[MOST_RANGES + 1] BOARD_NOINIT;

bool probe_is_valid(const bo_job *job) {
    switch (job->probe) {
    case BO_PROBE_FRAM_READ:
    case BO_PROBE_FRAM_WRITE:
        return job->a <= BOARD_FRAM_BYTES - image->fram_start && image->arena_bytes >= CHUNK_BYTES;
    case BO_PROBE_BOOT:
    case BO_PROBE_RESTORE:
    case BO_PROBE_CHECKPOINT:
    case BO_PROBE_DISPATCH:
        return job->a && job->a <= (image->arena_bytes - 4) / BO_BLOCK_BYTES &&
               job->b <= (job->probe == BO_PROBE_DISPATCH ? MOST_RANGES : job->a);
    case BO_PROBE_COPY:
        return job->a <= image->arena_bytes;
    default:
        return job->probe == BO_PROBE_CHECK || job->probe == BO_PROBE_SLEEP;
    }
}

// Makes the one list that all slices share `count` ranges of the first `blocks` blocks.
static void list_blocks(uint32_t count, uint32_t blocks) {
    for (uint32_t i = 0; i <= count; i++)
        ranges[i] = i < count ? blocks << 16 : 0;
}

static void open_blank(uint32_t blocks) {
    model = (bo_model){
        .calls = calls,
        .slices = slices,
        .slice_count = 3,
        .ranges = ranges,
        .supply = &supply,
        .arena = image->arena,
        .blocks = blocks,
        .factory = &factory,
        .state_bytes = sizeof factory,
        .fram_start = image->fram_start,
    };
    bo_open(&model);
    bo_erase();
}

static void commit(void) {
    bo_store_change(ranges, bo_store_count_clean(ranges));
    while (bo_store.dirty)
        bo_store_write_block();
    bo_store_seal();
}

void probe_prepare(const bo_job *job) {
    if (job->probe < BO_PROBE_BOOT || job->probe > BO_PROBE_DISPATCH)
        return;
    open_blank(job->a);
    if (job->probe == BO_PROBE_DISPATCH) {
        uint32_t damaged;
        list_blocks(job->b, job->a);
        bo_store_load(ranges, &damaged);
        return;
    }
    list_blocks(1, job->b);
    if (job->probe != BO_PROBE_CHECKPOINT) {
        commit();
        bo_store_seal(); // so that a boot finds both heads
        bo_open(&model);
    }
}

static void move_fram(const bo_job *job) {
    for (uint32_t done = 0; done < job->a; done += CHUNK_BYTES) {
        uint32_t size = job->a - done < CHUNK_BYTES ? job->a - done : CHUNK_BYTES;
        if (job->probe == BO_PROBE_FRAM_READ)
            board_fram_read(image->fram_start + done, image->arena, size);
        else
            board_fram_write(image->fram_start + done, image->arena, size);
    }
    board_fram_sleep();
}

void probe_run(const bo_job *job) {
    uint32_t damaged;
    switch (job->probe) {
    case BO_PROBE_BOOT:
        bo_open(&model);
        break;
    case BO_PROBE_RESTORE:
        bo_store_count_absent(ranges);
        bo_store_load(ranges, &damaged);
        break;
    case BO_PROBE_CHECKPOINT:
        commit();
        break;
    case BO_PROBE_DISPATCH:
        bo_cursor = &slices[1];
        bo_advance();
        break;
    case BO_PROBE_CHECK:
        bo_port_supply_mv();
        break;
    case BO_PROBE_SLEEP:
        bo_port_sleep_us(job->a);
        break;
    case BO_PROBE_COPY:
        bo_transfer(image->arena, NULL, job->a); // from the start of the flash
        break;
    default:
        move_fram(job);
    }
}
