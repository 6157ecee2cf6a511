// What the harness needs of the executor, beyond brownout.h.
#ifndef BO_EXECUTOR_H
#define BO_EXECUTOR_H

#include "brownout.h"
#include "layout.h"

// The slice that runs, or is the next to.
extern const bo_slice *bo_cursor;

// bo_init, for any model.
bo_status bo_open(const bo_model *model);

// Does one slice, commit or moment of sleep. BO_OK means that there is more to do.
bo_status bo_advance(void);

#endif
