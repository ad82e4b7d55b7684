/* How much CPU time the control groups allow this process. */
#pragma once

#include <stdint.h>

/* The tightest quota, in whole CPUs rounded up, of the groups that the file `membership` lists (as
 * /proc/self/cgroup does) and their ancestors under the folder `mount`. UINT32_MAX if none. */
uint32_t pool_cgroup_quota(const char *membership, const char *mount);
