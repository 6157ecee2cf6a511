// The cautious rule: a step runs only if it and a commit of all that is then dirty surely fit.
// If they do not, the runtime saves, and sleeps until they do.
//
// Sleeping with RAM kept costs far less than saving, so the adaptive rule leaves work unsaved as
// far as the supply has earned it: in proportion to the work saved since the boot, and less after
// each outage or once the supply has faltered. It keeps the energy for a commit in hand where one
// charge can hold that, and saves when the voltage sinks. budget/rule.py follows the same rule to
// predict how long a run takes.
#include "gauge.h"

#include "port.h"
#include "store.h"

static struct {
    uint32_t left_nj;               // the capacitor holds this or more
    uint32_t polls;                 // of this wait; 0 outside one
    uint32_t entered_nj;            // what it held when this wait began
    uint32_t wanted_nj;             // what the wait is for
    uint32_t level_nj, level_polls; // where the readings have stood still, and for how long
    uint32_t ceiling_nj;            // if not 0, a reading from here up counts as full
    // What this boot's steps have cost: by now, at the last commit, and when the capacitor was
    // last seen short of full.
    uint64_t spent_nj, saved_nj, short_nj;
    bool drained;  // the commit under way is for want of energy
    bool sleeping; // this wait has slept, and is counted
    bool fickle;   // the voltage has sunk in some wait since the boot
    bool ample;    // the last reading found the capacitor full, after some work
} gauge;

static const bo_supply *supply(void) {
    return bo_store.model->supply;
}

void bo_gauge_open(void) {
    gauge = (typeof(gauge)){0};
    if (bo_store.tally.boots - 1 - bo_store.head.forgiven > BO_MOST_WARINESS)
        bo_store.head.forgiven = bo_store.tally.boots - 1 - BO_MOST_WARINESS;
}

static uint32_t wariness(void) {
    return bo_store.tally.boots - 1 - bo_store.head.forgiven;
}

void bo_gauge_forget(void) {
    gauge.left_nj = 0;
}

static void measure(void) {
    uint32_t mv = bo_port_supply_mv(), off = supply()->off_mv, full = supply()->full_nj;
    uint64_t nj = mv > off ? (uint64_t)(mv * mv - off * off) * supply()->nj_per_mv2 : 0;
    nj >>= supply()->shift;
    gauge.left_nj = nj < (gauge.ceiling_nj ? gauge.ceiling_nj : full) ? (uint32_t)nj : full;
    if (gauge.left_nj < full - full / 32)
        gauge.short_nj = gauge.spent_nj;
    gauge.ample = gauge.spent_nj - gauge.short_nj > full / 8 && bo_store.tally.tries <= 1;
}

static bool holds(uint32_t need_nj) {
    if (gauge.polls && gauge.polls < BO_PATIENCE_POLLS && need_nj < supply()->wake_nj)
        need_nj = supply()->wake_nj;
    if (gauge.left_nj < need_nj)
        measure();
    gauge.wanted_nj = need_nj;
    return gauge.left_nj >= need_nj;
}

static void pay(uint32_t cost_nj) {
    gauge.left_nj -= cost_nj < gauge.left_nj ? cost_nj : gauge.left_nj;
    gauge.polls = gauge.sleeping = 0;
}

static bool may_risk(uint32_t step_nj) {
    const bo_supply *s = supply();
    if (s->policy != BO_POLICY_ADAPTIVE)
        return false;
    if (gauge.ample)
        return true;
    uint64_t stake_nj = gauge.spent_nj - gauge.saved_nj + step_nj;
    uint32_t commit_nj = s->commit_nj + bo_store.dirty * s->commit_block_nj;
    // Young's interval between checkpoints, if an outage came after as much work as this boot's.
    bool due = (stake_nj >> 10) * stake_nj > 2 * (gauge.spent_nj >> 10) * commit_nj;
    bool earned = stake_nj <= gauge.saved_nj * BO_TRUST >> wariness();
    if (earned && !(gauge.fickle && due))
        return true;
    measure();
    return gauge.ample;
}

uint64_t bo_gauge_ample_nj(void) {
    if (supply()->policy != BO_POLICY_ADAPTIVE || gauge.polls || !gauge.ample)
        return 0;
    measure();
    return (gauge.spent_nj - gauge.short_nj) * BO_REACH;
}

void bo_gauge_spend_ample(uint64_t cost_nj) {
    gauge.spent_nj += cost_nj;
    gauge.left_nj = 0;
}

// `need_nj` is for the step and a commit after it.
__attribute__((noinline)) static bo_verdict judge(uint32_t cost_nj, uint32_t need_nj,
                                                  bool unsaved) {
    uint32_t full_nj = supply()->full_nj;
    bool in_hand = need_nj <= full_nj;
    if (!in_hand) {
        if (!unsaved)
            return BO_NEVER;
        need_nj = cost_nj + supply()->commit_nj; // and a little, to get to sleep on
    }
    bool enough = need_nj <= full_nj && holds(need_nj);
    if (unsaved && !(enough && in_hand)) {
        bool sinking = !enough && gauge.polls && gauge.left_nj < gauge.entered_nj;
        if (!may_risk(cost_nj) || (in_hand && sinking) || need_nj > full_nj) {
            gauge.polls = 0;
            gauge.drained = true;
            return BO_SAVE;
        }
    }
    return enough ? BO_GO : BO_WAIT;
}

bo_verdict bo_gauge_admit(uint32_t step_nj, uint32_t absent, uint32_t changed, bool unsaved) {
    const bo_supply *s = supply();
    if (!s->full_nj)
        return BO_GO;
    uint32_t cost = step_nj + (absent ? s->restore_nj + absent * s->restore_block_nj : 0);
    uint32_t need = cost + s->commit_nj + (bo_store.dirty + changed) * s->commit_block_nj;
    bo_verdict verdict = gauge.polls || gauge.left_nj < need ? judge(cost, need, unsaved) : BO_GO;
    if (verdict == BO_GO) {
        pay(cost);
        gauge.spent_nj += cost;
    }
    return verdict;
}

bool bo_gauge_admit_block(void) {
    const bo_supply *s = supply();
    if (!s->full_nj)
        return true;
    uint32_t cost = bo_store.dirty ? s->commit_block_nj : 0;
    if (!holds(cost + s->commit_nj))
        return false;
    pay(bo_store.dirty ? cost : s->commit_nj);
    return true;
}

void bo_gauge_committed(bool calm) {
    gauge.saved_nj = gauge.spent_nj;
    // What is left of this charge would pay for little but another commit, so a wait begins.
    gauge.polls = gauge.drained;
    gauge.drained = false;
    bo_store.head.forgiven += calm && wariness();
}

// The supply may be clamped below the on voltage, or the converter may read low. Trying the step is
// then better than waiting for ever: it either fits, or its outages are reported as a stall.
static void watch_for_ceiling(void) {
    uint32_t play_nj = gauge.wanted_nj / 32;
    if (gauge.polls <= BO_PATIENCE_POLLS ||
        gauge.left_nj + play_nj - gauge.level_nj > 2 * play_nj) {
        gauge.level_nj = gauge.left_nj;
        gauge.level_polls = 0;
    } else if (++gauge.level_polls == BO_PATIENCE_POLLS) {
        gauge.ceiling_nj = gauge.level_nj > play_nj ? gauge.level_nj - play_nj : 1;
    }
}

void bo_gauge_sleep(void) {
    gauge.polls++;
    gauge.fickle |= gauge.sleeping && gauge.left_nj < gauge.level_nj;
    if (!gauge.sleeping) {
        gauge.sleeping = true;
        gauge.entered_nj = gauge.left_nj;
        bo_store.head.waits++;
    }
    gauge.short_nj = gauge.spent_nj;
    gauge.ample = false;
    watch_for_ceiling();
    bo_port_fram_sleep();
    bo_port_sleep_us(supply()->poll_us);
}
