// Each window has the board asleep before and after it, and runs as in the field: on the internal
// oscillator, with the receiver off.
#include "board.h"
#include "harness.h"
#include "model.h"
#include "port.h"

timing_state timing BOARD_NOINIT;

static bool timing_now;

// The runtime must not end the window in which it is being timed.
void bo_port_marker(bool high) {
    board_marker(high || timing_now);
}

bool timing_is_valid(void) {
    uint32_t room = BO_MOST_WINDOWS;
    for (const bo_job *job = timing.jobs; job < timing.jobs + timing.job_count; job++) {
        bool valid = job->probe == BO_PROBE_STEP
                         ? timing.model && job->a < timing.model->slice_count - 2
                         : probe_is_valid(job);
        if (!valid || job->windows > room)
            return false;
        room -= job->windows;
    }
    return true;
}

static void time_window(const bo_job *job) {
    const bo_call *call = 0;
    if (job->probe == BO_PROBE_STEP)
        call = &timing.model->calls[timing.model->slices[job->a + 1].call];
    else
        probe_prepare(job);
    board_sleep_us(BO_GAP_US);
    if (job->probe == BO_PROBE_BOOT)
        board_timed_reset();
    timing_now = true;
    board_cycles_start();
    board_marker(true);
    uint32_t start = board_cycles();
    for (uint32_t left = job->repeats; left; left--) {
        board_cache_flush();
        if (call)
            bo_run_call(call, job->b, job->c);
        else
            probe_run(job);
    }
    timing.cycles[timing.done++] = board_cycles() - start;
    board_marker(false);
    board_cycles_stop();
    timing_now = false;
    board_sleep_us(BO_GAP_US);
}

void timing_run(void) {
    board_uart_listen(false);
    board_crystal(false);
    for (; timing.job < timing.job_count; timing.job++, timing.window = 0)
        for (; timing.window < timing.jobs[timing.job].windows; timing.window++)
            time_window(&timing.jobs[timing.job]);
    board_crystal(true);
}

// Start-up has raised the marker.
void timing_finish_boot(void) {
    probe_run(&timing.jobs[timing.job]);
    board_marker(false);
    timing.cycles[timing.done++] = 0;
    timing.window++;
    board_sleep_us(BO_GAP_US);
}
