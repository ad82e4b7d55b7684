/* One GPU's access to another's memory. */
#pragma once

#include "runtime/device/backend.h"

/* The backend table's entries. */
aj_status peer_check_reach(const aj_device *accessor, const aj_device *owner, const void *data);
aj_status cuda_follow(aj_device *device, aj_device *other);
aj_status cuda_copy_from_peer(aj_device *base, void *to, aj_device *other, const void *from,
                              size_t bytes);

struct cuda_device;

/* The other GPUs that hold the arrays of a launch, as a set of ordinals. The device's context must
 * be current, here and below. */
aj_status peer_find_owners(const struct cuda_device *device, const ir_func *fn,
                           const ir_arguments *arguments, uint64_t *owners);

/* Orders the device's next work after the owners' queued work, or theirs after its. */
aj_status peer_wait_for(struct cuda_device *device, uint64_t owners);
aj_status peer_hold_back(struct cuda_device *device, uint64_t owners);
