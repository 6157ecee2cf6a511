// The arena's two copies in the FRAM, and the commits that choose between them.
//
// A commit writes each changed block over the copy that the last commit does not use, then its
// maps, then its head. Until the head's last byte is in, the last commit stands untouched.
#ifndef BO_STORE_H
#define BO_STORE_H

#include "brownout.h"
#include "layout.h"

typedef struct {
    const bo_model *model;
    bo_head head; // of the next commit, but with the last one's sequence number
    bo_tally tally;
    uint32_t dirty;  // blocks that have changed since the last commit
    uint32_t absent; // blocks that are needed, and not yet in RAM
    bool writing;    // a commit has begun
    bool stalled;    // this boot has found a stall, which is counted
} bo_store_state;

extern bo_store_state bo_store;

// Reads the newest sound commit's head and maps, but none of its blocks, and counts the boot.
bo_status bo_store_open(const bo_model *model);
void bo_store_erase(void);

// Goes back to the commit before, if that is sound and has another copy of the damaged block.
bool bo_store_fall_back(uint32_t damaged);

// Notes that this boot was not in vain, although it has nothing to commit.
void bo_store_excuse(void);

// Counts a stall, once a boot.
void bo_store_count_stall(void);

// Forgets every block, so that the state buffers come from flash again.
void bo_store_forget(void);

// Of the blocks that a slice touches, those not in RAM; of those that it changes, the clean ones.
uint32_t bo_store_count_absent(const bo_slice *slice);
uint32_t bo_store_count_clean(const bo_slice *slice);

// Brings the absent blocks into RAM. If it returns false, the block `*damaged` was not sound.
bool bo_store_load(const bo_slice *slice, uint32_t *damaged);

// Notes what a slice has changed, if it `ran`, and forgets the blocks that die with it.
void bo_store_pass(const bo_slice *slice, bool ran);

// A commit is bo_store_write_block while any is dirty, then bo_store_seal. It may pause between
// two calls, but the arena must not change.
void bo_store_write_block(void);
void bo_store_seal(void);

#endif
