#include "runtime/op/strided.h"

#include <string.h>

#include "runtime/device/profile.h"
#include "runtime/kernel/bundle/load.h"
#include "runtime/op/capture.h"

enum {
    WALK_AXES = AJ_MAX_DIMS + 1 /* the array's, and one within an element */
};

typedef struct {
    int64_t extent;
    int64_t to_stride;
    int64_t from_stride;
} walk_axis;

/* Pairs of scalars. The innermost axis is last, and the axes before `first` have extent 1. */
typedef struct {
    strided_op kind;
    aj_device *device;
    bool by_kernel;
    ir_type scalar;
    char *to;
    char *from;
    uint32_t first;
    walk_axis axes[WALK_AXES];
} walk;

static const char kernel_source[] =
    "kernel strided_copy(target: T[,,,], source: T[,,,]) {\n"
    "    let i, j, k, l = tid()\n"
    "    target[i, j, k, l] = source[i, j, k, l]\n"
    "}\n"
    "kernel strided_add(target: T[,,,], source: T[,,,]) {\n"
    "    let i, j, k, l = tid()\n"
    "    target[i, j, k, l] += source[i, j, k, l]\n"
    "}\n"
    "kernel strided_subtract(target: T[,,,], source: T[,,,]) {\n"
    "    let i, j, k, l = tid()\n"
    "    target[i, j, k, l] -= source[i, j, k, l]\n"
    "}\n"
    "kernel strided_sketch(values: T[], sums: f64[]) {\n"
    "    var sum = f64(0)\n"
    "    for step in 0..128 {\n"
    "        let row = tid() / 32 * 128 + step\n"
    "        let at = row * 32 + tid() % 32\n"
    "        if at < len(values) and isfinite(values[at]) {\n"
    "            var h = u32(row) * 0x9e3779b1\n"
    "            h = (h ^ (h >> 15)) * 0x85ebca6b\n"
    "            let weight = f64(i32(h >> 15) - 65536) / 65536\n"
    "            sum += (weight + where(weight < 0, f64(-1), f64(1))) * f64(values[at])\n"
    "        }\n"
    "    }\n"
    "    sums[tid()] = sum\n"
    "}\n"
    "kernel strided_hash(words: T[], total: u64[], sign: u64) {\n"
    "    var h = (u64(words[tid()]) + 1) * 0x9e3779b97f4a7c15 + u64(tid())\n"
    "    h = (h ^ (h >> 32)) * 0xd6e8feb86659fd93\n"
    "    total[0] += sign * (h ^ (h >> 32))\n"
    "}\n"
    "kernel strided_mark(table: T[], bound: u64, seen: u32[]) {\n"
    "    let index = u64(table[tid()])\n"
    "    let bit = u32(1) << u32(index & 31)\n"
    "    if index >= bound or (atomic_or(seen, i32(index >> 5), bit) & bit) != 0 {\n"
    "        seen[len(seen) - 1] = 1\n"
    "    }\n"
    "}\n";

/* The kernels are in the order of strided_op, and live as long as the process. */
static aj_status find_kernel(strided_op kind, aj_kernel **out)
{
    static aj_module *_Atomic shared;
    aj_module *module = shared;
    if (!module) {
        aj_module *made = NULL;
        TRY(aj_module_create("adjit", kernel_source, &made));
        (void)aj_module_set_option(made, "check_bounds", false);
        (void)aj_module_set_option(made, "check_races", false);
        (void)aj_module_set_option(made, "verify_fp", false);
        (void)aj_kernel_set_option(&made->kernels[STRIDED_MARK], "deterministic", false);
        if (atomic_compare_exchange_strong(&shared, &module, made))
            module = made;
        else
            aj_module_release(made);
    }
    *out = &module->kernels[kind];
    return AJ_OK;
}

aj_status strided_instantiate(strided_op kind, aj_kernel **out)
{
    bool of_words = kind == STRIDED_COPY || kind == STRIDED_HASH;
    ir_type first = of_words ? IR_U8 : IR_BF16;
    ir_type last = of_words ? IR_U64 : IR_F64;
    TRY(find_kernel(kind, out));
    for (ir_type scalar = first; scalar <= last; scalar++) {
        aj_array array = {.layout.ndim = kind < STRIDED_SKETCH ? AJ_MAX_DIMS : 1};
        typed_kernel *made = NULL;
        TRY(type_scalar(scalar, &array.type));
        TRY(typed_kernel_get(*out, (aj_arg[]){aj_arg_array(&array), aj_arg_array(&array)}, &made));
    }
    return AJ_OK;
}

/* No tape or watch hears of it. */
static aj_status launch_unobserved(aj_kernel *kernel, const aj_launch_config *config,
                                   const aj_arg *args, size_t count)
{
    call launch;
    scratch room;
    aj_status status = call_bind(&launch, &room, kernel, config, args, count, NULL);
    if (status == AJ_OK && !call_is_empty(&launch))
        status = function_run(&launch.prepared->primal, &launch.spec, launch.layouts);
    call_unbind(&launch, &room);
    return status;
}

/* Takes all but the walk's outermost axis. */
static aj_status run_kernel(const walk *work, char *to, char *from)
{
    aj_launch_config config = {.size = sizeof config, .ndim = AJ_MAX_DIMS};
    int64_t to_strides[AJ_MAX_DIMS];
    int64_t from_strides[AJ_MAX_DIMS];
    for (uint32_t axis = 0; axis < AJ_MAX_DIMS; axis++) {
        config.dim[axis] = work->axes[axis + 1].extent;
        to_strides[axis] = work->axes[axis + 1].to_stride;
        from_strides[axis] = work->axes[axis + 1].from_stride;
    }

    aj_kernel *kernel = NULL;
    const type *scalar = NULL;
    TRY(find_kernel(work->kind, &kernel));
    aj_kernel *bundled = bundle_own_kernel(kernel->info->name, work->device);
    TRY(type_scalar(work->scalar, &scalar));
    aj_array target = {.device = work->device, .type = scalar};
    aj_array source = {.device = work->device, .type = scalar};
    TRY(layout_make(&target.layout, to, scalar->size, AJ_MAX_DIMS, config.dim, to_strides));
    TRY(layout_make(&source.layout, from, scalar->size, AJ_MAX_DIMS, config.dim, from_strides));
    aj_arg args[] = {aj_arg_array(&target), aj_arg_array(&source)};
    return launch_unobserved(bundled ? bundled : kernel, &config, args, COUNT_OF(args));
}

/* Halves any axis that is too long for one launch. */
static aj_status run_kernels(const walk *work, char *to, char *from)
{
    for (uint32_t axis = 1; axis < WALK_AXES; axis++) {
        const walk_axis *along = &work->axes[axis];
        if (along->extent <= INT32_MAX)
            continue;
        walk part = *work;
        int64_t half = along->extent / 2;
        part.axes[axis].extent = half;
        TRY(run_kernels(&part, to, from));
        part.axes[axis].extent = along->extent - half;
        return run_kernels(&part, to + half * along->to_stride, from + half * along->from_stride);
    }
    return run_kernel(work, to, from);
}

/* Inlined for each size, so that the copies become moves. */
static inline void copy_scalars(walk_axis row, char *to, const char *from, size_t size)
{
    for (int64_t i = 0; i < row.extent; i++)
        memcpy(to + i * row.to_stride, from + i * row.from_stride, size);
}

static void copy_row(ir_type scalar, walk_axis row, char *to, const char *from)
{
    int64_t size = (int64_t)ir_type_size(scalar);
    if (row.to_stride == size && row.from_stride == size)
        memcpy(to, from, (size_t)(row.extent * size));
    else if (size == sizeof(uint32_t))
        copy_scalars(row, to, from, sizeof(uint32_t));
    else if (size == sizeof(uint64_t))
        copy_scalars(row, to, from, sizeof(uint64_t));
    else
        copy_scalars(row, to, from, (size_t)size);
}

static void add_row(ir_type scalar, walk_axis row, char *to, const char *from, float sign)
{
    for (int64_t i = 0; i < row.extent; i++) {
        void *sum = to + i * row.to_stride;
        const void *term = from + i * row.from_stride;
        if (scalar == IR_F32) {
            *(float *)sum += sign * *(const float *)term;
        } else if (scalar == IR_F64) {
            *(double *)sum += sign * *(const double *)term;
        } else {
            double total = ir_to_double(scalar, ir_read_scalar(scalar, sum)) +
                           sign * ir_to_double(scalar, ir_read_scalar(scalar, term));
            ir_write_scalar(scalar, sum, ir_from_double(scalar, total));
        }
    }
}

static aj_status run_walk(const walk *work, uint32_t axis, char *to, char *from)
{
    walk_axis along = work->axes[axis];
    if (work->by_kernel && axis == 1)
        return run_kernels(work, to, from);
    if (axis + 1 < WALK_AXES) {
        for (int64_t i = 0; i < along.extent; i++)
            TRY(run_walk(work, axis + 1, to + i * along.to_stride, from + i * along.from_stride));
    } else if (work->kind == STRIDED_COPY) {
        copy_row(work->scalar, along, to, from);
    } else {
        add_row(work->scalar, along, to, from, work->kind == STRIDED_ADD ? 1.0F : -1.0F);
    }
    return AJ_OK;
}

static aj_status run_whole_walk(void *payload)
{
    const walk *work = payload;
    if (work->by_kernel)
        return run_walk(work, 0, work->to, work->from);
    stopwatch timer;
    stopwatch_start(&timer, AJ_ACTIVITY_COPY, work->device,
                    work->kind == STRIDED_COPY ? "strided copy" : "add");
    return stopwatch_stop(&timer, run_walk(work, 0, work->to, work->from));
}

/* Adds an axis outside the others, merged with the outermost if it continues that. */
static void add_axis(walk *work, walk_axis outer)
{
    if (outer.extent == 1)
        return;
    if (work->first < WALK_AXES) {
        walk_axis *inner = &work->axes[work->first];
        if (outer.to_stride == inner->extent * inner->to_stride &&
            outer.from_stride == inner->extent * inner->from_stride) {
            inner->extent *= outer.extent;
            return;
        }
    }
    work->axes[--work->first] = outer;
}

/* Takes `count` neighbouring scalars from each element, starting `offset` bytes into it. */
static aj_status walk_scalars(walk work, const aj_array *to, const aj_array *from, uint32_t offset,
                              uint32_t count)
{
    const ir_array *target = &to->layout.view;
    const ir_array *source = &from->layout.view;
    int64_t size = (int64_t)ir_type_size(work.scalar);
    for (uint32_t axis = 0; axis < WALK_AXES; axis++)
        work.axes[axis] = (walk_axis){1, size, size};
    work.first = WALK_AXES;
    add_axis(&work, (walk_axis){count, size, size});
    for (uint32_t axis = to->layout.ndim; axis-- > 0;)
        add_axis(&work,
                 (walk_axis){target->shape[axis], target->strides[axis], source->strides[axis]});
    work.to = (char *)target->data + offset;
    work.from = (char *)source->data + offset;
    return work.by_kernel ? run_whole_walk(&work)
                          : step_submit(NULL, run_whole_walk, &work, sizeof work);
}

static ir_type widest_word(const type *element)
{
    ir_type word = IR_U64;
    while (ir_type_size(word) > element->align && word != IR_U8)
        word--;
    return word;
}

static aj_status apply(walk work, const aj_array *to, const aj_array *from)
{
    const type *element = to->type;
    if (!layout_bytes(&to->layout))
        return AJ_OK;
    if (work.kind == STRIDED_COPY) {
        work.scalar = widest_word(element);
        return walk_scalars(work, to, from, 0, element->size / ir_type_size(work.scalar));
    }

    for (uint32_t start = 0, end = 0; start < element->leaf_count; start = end) {
        const type_leaf *leaves = element->leaves;
        work.scalar = leaves[start].scalar;
        size_t size = ir_type_size(work.scalar);
        while (end < element->leaf_count && leaves[end].scalar == work.scalar &&
               leaves[end].offset == leaves[start].offset + (end - start) * size)
            end++;
        if (ir_is_float(work.scalar))
            TRY(walk_scalars(work, to, from, leaves[start].offset, end - start));
    }
    return AJ_OK;
}

aj_status strided_apply(strided_op kind, const aj_array *to, const aj_array *from, bool by_kernel)
{
    return apply((walk){.kind = kind, .device = to->device, .by_kernel = by_kernel}, to, from);
}

aj_status strided_sketch(const aj_array *values, const aj_array *sums)
{
    aj_launch_config config = {.size = sizeof config, .dim = {sums->layout.count}};
    aj_kernel *kernel = NULL;
    TRY(find_kernel(STRIDED_SKETCH, &kernel));
    aj_kernel *bundled = bundle_own_kernel(kernel->info->name, values->device);
    aj_arg args[] = {aj_arg_array((aj_array *)values), aj_arg_array((aj_array *)sums)};
    return launch_unobserved(bundled ? bundled : kernel, &config, args, COUNT_OF(args));
}

aj_status strided_hash(const aj_array *array, aj_array *total, bool subtracts)
{
    const layout *where = &array->layout;
    aj_array words = {.device = array->device};
    aj_kernel *kernel = NULL;
    TRY(type_scalar(widest_word(array->type), &words.type));
    TRY(find_kernel(STRIDED_HASH, &kernel));
    aj_kernel *bundled = bundle_own_kernel(kernel->info->name, array->device);
    aj_launch_config config = {.size = sizeof config};
    for (uintptr_t at = where->low; at < where->high; at += config.dim[0] * words.type->size) {
        uintptr_t left = (where->high - at) / words.type->size;
        config.dim[0] = left < INT32_MAX ? (int64_t)left : INT32_MAX;
        TRY(layout_make(&words.layout, (void *)at, words.type->size, 1, config.dim, NULL));
        aj_arg args[] = {aj_arg_array(&words), aj_arg_array(total),
                         aj_arg_uint(subtracts ? UINT64_MAX : 1)};
        TRY(launch_unobserved(bundled ? bundled : kernel, &config, args, COUNT_OF(args)));
    }
    return AJ_OK;
}

aj_status strided_mark(const aj_array *table, int64_t bound, aj_array *seen)
{
    aj_launch_config config = {.size = sizeof config, .dim = {table->layout.count}};
    aj_array words = {.device = table->device};
    aj_kernel *kernel = NULL;
    TRY(type_scalar(ir_unsigned_like(table->type->leaves[0].scalar), &words.type));
    TRY(layout_make(&words.layout, table->layout.view.data, words.type->size, 1, config.dim, NULL));
    TRY(find_kernel(STRIDED_MARK, &kernel));
    aj_arg args[] = {aj_arg_array(&words), aj_arg_uint((uint64_t)bound), aj_arg_array(seen)};
    return launch_unobserved(kernel, &config, args, COUNT_OF(args));
}
