/* The deleters of wrapped memory that queued work may still use. They wait for a fence, so that
 * releasing an array never blocks. */
#pragma once

#include "runtime/device/device.h"

/* Runs the deleter now if the device is idle, and otherwise in a later deferred_collect(). */
void deferred_delete(aj_device *device, void (*deleter)(void *context), void *context);

/* Runs the deleters whose time has come. They are the user's code: hold no lock. */
void deferred_collect(void);

/* The same for all of them, after waiting. Returns whether there were any. */
bool deferred_finish(void);
