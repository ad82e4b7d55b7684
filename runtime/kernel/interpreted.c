#include "runtime/kernel/interpreted.h"

#include "codegen/ir/interpret.h"
#include "codegen/ir/races.h"
#include "support/memo.h"

/* Host memory that stands for the device's bytes [low, high). */
typedef struct {
    uintptr_t low;
    uintptr_t high;
    char *device_start;
    char *host;
    bool written;
} mirror;

typedef struct {
    const ir_func *fn;
    aj_device *device;
    const ir_arguments *arguments;
    const layout *const *roots;
    arena memory;
} mirrored_run;

static aj_status report(const ir_func *fn, const ir_arguments *arguments, ir_fault *fault)
{
    if (!fault->site)
        return AJ_OK;
    ir_unmirror(fn, arguments->dim, fault);
    int32_t root = ir_at(fn, fault->site)->root;
    return report_fault(fn, fault, root == IR_NO_ROOT ? NULL : arguments->roots[root].shape);
}

aj_status run_interpreted(const ir_func *fn, uint32_t rank, const ir_arguments *arguments)
{
    ir_fault fault = {0};
    TRY(ir_interpret(fn, arguments, &fault));
    ir_func launched = *fn;
    launched.rank = rank;
    return report(&launched, arguments, &fault);
}

static aj_status check_races(const ir_func *fn, const ir_arguments *arguments)
{
    ir_fault fault = {0};
    TRY(ir_check_races(fn, arguments, &fault));
    return report(fn, arguments, &fault);
}

/* Arrays that overlap must share a mirror, so this grows to take in all that it meets. */
static mirror mirror_around(const mirrored_run *run, uint32_t root)
{
    const layout *seed = run->roots[root];
    mirror around = {.low = seed->low, .high = seed->high};
    for (bool grew = true; grew;) {
        grew = false;
        for (uint32_t i = 0; i < run->fn->roots.count; i++) {
            const layout *other = run->roots[i];
            unsigned usage = run->fn->roots.items[i].usage;
            if (!usage || other->high <= around.low || other->low >= around.high)
                continue;
            grew |= other->low < around.low || other->high > around.high;
            around.low = other->low < around.low ? other->low : around.low;
            around.high = other->high > around.high ? other->high : around.high;
            around.written |= (usage & IR_WRITES) != 0;
        }
    }
    around.device_start = (char *)seed->view.data - ((uintptr_t)seed->view.data - around.low);
    return around;
}

static void run_on_mirrors(void *context)
{
    mirrored_run *run = context;
    const backend *driver = run->device->backend;
    uint32_t count = run->fn->roots.count;
    ir_array *views = arena_copy(&run->memory, run->arguments->roots, count, sizeof *views);
    mirror *mirrors = NEW_ARRAY(&run->memory, mirror, count);
    for (uint32_t i = 0; i < count; i++) {
        if (!run->fn->roots.items[i].usage || !run->roots[i]->count)
            continue;
        mirror around = mirror_around(run, i);
        mirror *shared = mirrors;
        while (shared->host && shared->low != around.low)
            shared++;
        if (!shared->host) {
            size_t bytes = around.high - around.low;
            *shared = around;
            shared->host = arena_alloc(&run->memory, bytes, 1);
            or_raise(driver->download(run->device, shared->host, around.device_start, bytes));
        }
        views[i].data = shared->host + ((uintptr_t)views[i].data - shared->low);
    }

    ir_arguments on_host = *run->arguments;
    on_host.roots = views;
    or_raise(check_races(run->fn, &on_host));
    for (const mirror *each = mirrors; each < mirrors + count; each++) {
        if (each->written)
            or_raise(driver->upload(run->device, each->device_start, each->host,
                                    each->high - each->low));
    }
}

aj_status run_checking_races(const ir_func *fn, aj_device *device, const ir_arguments *arguments,
                             const layout *const *roots)
{
    if (device_is_host(device))
        return check_races(fn, arguments);
    mirrored_run run = {.fn = fn, .device = device, .arguments = arguments, .roots = roots};
    aj_status status = attempt(run_on_mirrors, &run);
    arena_free(&run.memory);
    return status;
}
