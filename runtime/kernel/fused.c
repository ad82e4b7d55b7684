#include "runtime/kernel/fused.h"

#include <string.h>

#include "codegen/ir/span.h"

enum {
    /* A shorter launch is served by the caches, and would not repay the compiling. */
    LEAST_CPU_THREADS = 1 << 18,
    LEAST_GPU_THREADS = 1 << 20,

    /* More streams than this defeat a CPU's prefetching, and fill a GPU's registers. */
    MOST_CPU_ARRAYS = 7,
    MOST_GPU_ARRAYS = 24,

    WORDS_PER_MEMBER = 1 + FUSED_MOST_ROOTS / sizeof(uint64_t)
};

bool binary_can_fuse(const kernel_binary *of)
{
    return of->settings.of[OPTION_FUSE_LAUNCHES] && !of->settings.of[OPTION_SERIAL] &&
           of->steps.count == 1 && !of->function->instrumentation &&
           of->fn->params.count <= GROUP_MOST_PARAMS && is_fusable(of->fn);
}

static bool are_one_array(const ir_root *a, const ir_array *at, const ir_root *b,
                          const ir_array *bt)
{
    size_t bytes = a->ndim * sizeof(int64_t);
    return at->data == bt->data && a->ndim == b->ndim && a->element_size == b->element_size &&
           memcmp(at->shape, bt->shape, bytes) == 0 && memcmp(at->strides, bt->strides, bytes) == 0;
}

static bool overlap(alias_span a, alias_span b)
{
    return a.bytes && b.bytes && a.start < b.start + b.bytes && b.start < a.start + a.bytes;
}

/* Gives the group's root for one of a new member's, or -1 if threads would then race. */
static int bind_root(launch_group *group, group_root own, const ir_array *view)
{
    uint32_t found = group->root_count;
    for (uint32_t i = 0; i < group->root_count; i++) {
        const group_root *other = &group->roots[i];
        bool conflicts = own.usage && other->usage && (own.usage | other->usage) & IR_WRITES;
        if (are_one_array(own.info, view, other->info, &group->views[i])) {
            found = i;
            if (conflicts && !(own.is_pointwise && other->is_pointwise))
                return -1;
        } else if (conflicts && overlap(span_of_root(own.info, view),
                                        span_of_root(other->info, &group->views[i]))) {
            return -1;
        }
    }
    if (found == FUSED_MOST_ROOTS)
        return -1;
    if (found == group->root_count) {
        group->roots[group->root_count] = own;
        group->views[group->root_count++] = *view;
    }
    if (!group->roots[found].usage)
        group->roots[found].starts_zero = own.starts_zero;
    group->roots[found].usage |= own.usage;
    group->roots[found].is_pointwise &= own.is_pointwise;
    return (int)found;
}

/* Those that start as zeros are mostly gradients that the group also uses up, and never touches. */
static uint32_t count_arrays(const launch_group *group, bool with_zeros)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < group->root_count; i++)
        count += group->roots[i].usage && (with_zeros || !group->roots[i].starts_zero);
    return count;
}

static bool will_be_zero(const launch_group *group, const ir_root *root, const ir_array *view)
{
    for (uint32_t i = 0; i < group->zero_count && root->role == IR_ROOT_GRADIENT; i++) {
        if (group->zeros[i] == view->data)
            return true;
    }
    return false;
}

static bool bind_roots(launch_group *group, const kernel_binary *found, const ir_array *views)
{
    const ir_func *fn = found->fn;
    fusion_member *member = &group->members[group->count];
    uint64_t pointwise = pointwise_roots(fn);
    uint32_t if_apart = count_arrays(group, true);
    *member = (fusion_member){.fn = fn};
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        const ir_root *info = &fn->roots.items[i];
        group_root own = {info, info->usage, pointwise >> i & 1,
                          will_be_zero(group, info, &views[i])};
        int root = bind_root(group, own, &views[i]);
        if (root < 0)
            return false;
        member->roots[i] = (uint8_t)root;
        if_apart += info->usage != 0;
    }
    return (!group->count || count_arrays(group, true) < if_apart) &&
           count_arrays(group, false) <=
               (device_is_host(found->device) ? MOST_CPU_ARRAYS : MOST_GPU_ARRAYS);
}

static bool suits(const launch_group *group, const kernel_binary *found, const int32_t *dim)
{
    const kernel_binary *first = group->binaries[0];
    if (!group->count) {
        double threads = (double)dim[0] * dim[1] * dim[2] * dim[3];
        return threads >= (device_is_host(found->device) ? LEAST_CPU_THREADS : LEAST_GPU_THREADS) ||
               found->settings.of[OPTION_FUSE_LAUNCHES] > 1;
    }
    return group->count < GROUP_MOST_MEMBERS && found->device == first->device &&
           found->rank == first->rank && memcmp(dim, group->dim, sizeof group->dim) == 0 &&
           memcmp(&found->settings, &first->settings, sizeof first->settings) == 0 &&
           group->param_count + found->fn->params.count <= GROUP_MOST_PARAMS;
}

bool group_add(launch_group *group, const kernel_binary *found, const ir_arguments *arguments)
{
    if (!found->can_fuse || !suits(group, found, arguments->dim))
        return false;
    uint32_t root_count = group->root_count;
    group_root before[FUSED_MOST_ROOTS];
    memcpy(before, group->roots, root_count * sizeof *before);
    if (!bind_roots(group, found, arguments->roots)) {
        memcpy(group->roots, before, root_count * sizeof *before);
        group->root_count = root_count;
        return false;
    }
    if (!group->count) {
        memcpy(group->dim, arguments->dim, sizeof group->dim);
        memcpy(group->first_views, arguments->roots, found->fn->roots.count * sizeof(ir_array));
    }
    for (uint32_t i = 0; i < found->fn->params.count; i++)
        group->params[group->param_count++] = arguments->params[i];
    group->binaries[group->count++] = found;
    return true;
}

static uint64_t roots_that_start_zero(const launch_group *group)
{
    uint64_t zeros = 0;
    for (uint32_t i = 0; i < group->root_count; i++)
        zeros |= (uint64_t)group->roots[i].starts_zero << i;
    return zeros;
}

static void fill_fused(void *entry, void *context)
{
    kernel_binary *made = entry;
    const launch_group *group = context;
    const kernel_binary *first = group->binaries[0];
    made->function = first->function;
    made->device = first->device;
    made->settings = first->settings;
    made->is_fused = made->is_deferred = true;
    or_raise(codegen_fuse(&made->entry.memory, group->members, group->count, group->root_count,
                          roots_that_start_zero(group), &made->fn));
    or_raise(binary_list_steps(made));
    build_options options = build_options_of(&made->settings);
    if (first->twin)
        or_raise(cuda_check_build(made->fn, &options, (int)made->settings.of[OPTION_CHECK_CUDA]));
}

aj_status group_launch(const launch_group *group, const kernel_binary **out,
                       ir_arguments *arguments)
{
    static const memo_kind kind = {sizeof(kernel_binary), fill_fused, binary_clean};
    *arguments = (ir_arguments){.params = group->params, .roots = group->first_views};
    memcpy(arguments->dim, group->dim, sizeof group->dim);
    *out = group->binaries[0];
    if (group->count == 1)
        return AJ_OK;

    uint64_t key[GROUP_MOST_MEMBERS * WORDS_PER_MEMBER + 1];
    for (size_t i = 0; i < group->count; i++) {
        key[i * WORDS_PER_MEMBER] = group->binaries[i]->serial;
        memcpy(&key[i * WORDS_PER_MEMBER + 1], group->members[i].roots, FUSED_MOST_ROOTS);
    }
    memo *known = (memo *)&group->binaries[0]->fused;
    size_t words = (size_t)group->count * WORDS_PER_MEMBER;
    key[words++] = roots_that_start_zero(group);
    void *found = memo_find(known, key, words);
    if (!found)
        TRY(memo_add(known, &kind, key, words, (void *)group, &found));
    arguments->roots = group->views;
    *out = found;
    return AJ_OK;
}
