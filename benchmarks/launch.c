/* Launches from C, for launch.py. The process has already loaded libadjit. */
#include <adjit.h>
#include <stdio.h>

static aj_kernel *kernel;
static aj_device *device;
static aj_array *counter;

static bool succeeds(aj_status status)
{
    if (status != AJ_OK)
        fprintf(stderr, "%s\n", aj_last_error());
    return status == AJ_OK;
}

/* The objects last as long as the process. */
bool prepare(const char *device_name)
{
    static aj_module *module;
    const char *source = "kernel count(total: i32[], step: i32) { total[tid()] += step }";
    return succeeds(aj_device_get(device_name, &device)) &&
           succeeds(aj_module_create("launch", source, &module)) &&
           succeeds(aj_module_get_kernel(module, "count", &kernel)) &&
           succeeds(aj_array_create(device, "i32", 1, (int64_t[]){1}, 0, &counter));
}

/* Returns the number of launches that have run in all, or -1. */
int launch_many(int launches)
{
    aj_launch_config config = {.size = sizeof config, .device = device, .dim = {1}};
    aj_arg args[] = {aj_arg_array(counter), aj_arg_int(1)};
    for (int i = 0; i < launches; i++) {
        if (!succeeds(aj_launch(kernel, &config, args, 2)))
            return -1;
    }
    int32_t total = 0;
    return succeeds(aj_array_read(counter, &total, sizeof total)) ? total : -1;
}
