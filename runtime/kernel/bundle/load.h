/* A bundle as a module. */
#pragma once

#include "runtime/kernel/bundle/contents.h"
#include "runtime/kernel/module.h"

/* Gives an empty module the bundle's kernels. After a failure the module can only be released. */
aj_status bundle_load_into(aj_module *module, blob bytes);

/* Takes NULL. */
void bundle_free(bundle *contents);

/* Says what the module's bundle holds, and what the device needs instead. */
targets_text bundle_explain_device(const aj_module *module, const aj_device *device);

/* Says that the module's bundle is out of date, and ends with the command that renews it. */
targets_text bundle_explain_age(const aj_module *module);

/* Whether any bundle that has been loaded suits the GPU. */
bool bundle_is_loaded_for(const aj_device *gpu);

/* The runtime's own kernel of that name, from any bundle that has been loaded and suits the device,
 * or NULL. It lives as long as the process. */
aj_kernel *bundle_own_kernel(const char *name, const aj_device *device);
