#include "runtime/memory/array.h"

#include <sys/mman.h>

#include "runtime/device/deferred.h"
#include "runtime/memory/contents.h"
#include "support/lock.h"
#include "support/memory.h"

/* Both change under the runtime's lock. */
static interval_set published;
static interval_set foreign;

static interval_set *index_of(const buffer *memory)
{
    return memory->wrapped ? &foreign : &published;
}

void buffer_publish(buffer *memory)
{
    memory->by_address = (interval){.low = memory->low, .high = memory->high};
    memory->is_published = memory->low < memory->high;
    runtime_lock();
    if (memory->is_published)
        intervals_insert(index_of(memory), &memory->by_address);
    runtime_unlock();
}

static void withdraw(buffer *memory)
{
    if (!memory->is_published)
        return;
    runtime_lock();
    intervals_remove(index_of(memory), &memory->by_address);
    runtime_unlock();
    memory->is_published = false;
}

void visit_wrapped_buffers(const layout *where, interval_filter visit, void *context)
{
    intervals_find(&foreign, where->low, where->high, visit, context);
}

void buffer_free_memory(buffer *memory)
{
    withdraw(memory);
    if (memory->queued)
        buffer_wait(memory);
    for (int notes = 0; notes < BUFFER_NOTES; notes++) {
        if (memory->forget[notes])
            memory->forget[notes](memory);
    }
    aj_device *gpu = atomic_exchange(&memory->locked_by, NULL);
    if (gpu)
        gpu->backend->unpin(gpu, memory->memory);
    if (memory->pinned && memory->memory)
        (void)munmap(memory->memory, memory->bytes);
    else if (memory->memory)
        memory->device->backend->free(memory->device, memory->memory, memory->bytes);
    memory->memory = NULL;
}

static void buffer_release(buffer *memory)
{
    if (--memory->references)
        return;
    buffer_free_memory(memory);
    if (memory->deleter)
        deferred_delete(memory->device, memory->deleter, memory->context);
    mem_free(memory->pattern);
    mem_free(memory->untracked.cause);
    mem_free(memory);
}

static buffer *buffer_new(aj_device *device)
{
    buffer *memory = mem_alloc(sizeof *memory);
    if (memory) {
        memory->references = 1;
        memory->device = device;
    }
    return memory;
}

aj_status array_in(buffer *memory, const type *element, const layout *where, aj_array **out)
{
    aj_array *array = mem_alloc(sizeof *array);
    *out = array;
    if (!array)
        return AJ_ERR_MEMORY;
    memory->references++;
    if (element && !memory->holds_floats)
        memory->holds_floats = type_has_floats(element);
    array->device = memory->device;
    array->type = element;
    array->layout = *where;
    array->layout.buffer = memory;
    array->buffer = memory;
    atomic_init(&array->references, 1);
    return AJ_OK;
}

aj_status array_of_buffer(buffer *memory, aj_array **out)
{
    const type *byte = NULL;
    int64_t count = (int64_t)memory->bytes;
    layout whole;
    TRY(type_scalar(IR_U8, &byte));
    TRY(layout_make(&whole, memory->memory, 1, 1, &count, NULL));
    return array_in(memory, byte, &whole, out);
}

aj_status buffer_take_memory(buffer *memory, aj_array **out)
{
    buffer *heir = buffer_new(memory->device);
    if (!heir)
        return AJ_ERR_MEMORY;
    withdraw(memory);
    buffer_wait(memory);
    heir->memory = memory->memory;
    heir->bytes = memory->bytes;
    heir->low = memory->low;
    heir->high = memory->high;
    aj_status status = array_of_buffer(heir, out);
    buffer *emptied = status == AJ_OK ? memory : heir;
    heir->pinned = memory->pinned;
    heir->locked_by = memory->locked_by;
    emptied->memory = NULL;
    emptied->locked_by = NULL;
    buffer_release(heir);
    return status;
}

static aj_status allocate(buffer *memory)
{
    if (!memory->pinned)
        return memory->device->backend->allocate(memory->device, memory->bytes, memory->born_zero,
                                                 &memory->memory);
    void *pages =
        mmap(NULL, memory->bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return fail(AJ_ERR_MEMORY, "the host is out of memory (asked for %zu bytes)",
                    memory->bytes);
    memory->memory = pages;
    return AJ_OK;
}

aj_status array_allocate(aj_device *device, const type *element, int ndim, const int64_t *shape,
                         uint32_t flags, aj_array **out)
{
    *out = NULL;
    layout where;
    TRY(layout_make(&where, NULL, element->size, ndim, shape, NULL));
    buffer *memory = buffer_new(device);
    if (!memory)
        return AJ_ERR_MEMORY;
    memory->bytes = layout_bytes(&where);
    memory->born_zero = !(flags & AJ_UNINITIALIZED);
    atomic_init(&memory->contents, memory->born_zero ? CONTENTS_FILLED : CONTENTS_UNKNOWN);
    memory->pinned = flags & AJ_PINNED;

    aj_status status = memory->bytes ? allocate(memory) : AJ_OK;
    if (status == AJ_OK) {
        where = layout_moved(&where, memory->memory);
        memory->low = where.low;
        memory->high = where.high;
        status = array_in(memory, element, &where, out);
    }
    buffer_release(memory);
    return status;
}

typedef struct {
    const aj_device *device;
    const layout *where;
} place;

/* Retains the buffer if it holds the place, unless another thread is about to free it. */
static bool retain_if_holder(interval *found, void *context)
{
    buffer *memory = (buffer *)found;
    const place *wanted = context;
    if (memory->device != wanted->device || memory->low > wanted->where->low ||
        memory->high < wanted->where->high)
        return false;
    size_t count = memory->references;
    while (count && !atomic_compare_exchange_weak(&memory->references, &count, count + 1))
        continue;
    return count > 0;
}

static aj_status array_as_alias(buffer *holder, const type *element, const layout *where,
                                aj_array **out)
{
    alias_keeper *keeper = mem_alloc(sizeof *keeper);
    aj_status status = keeper ? array_in(holder, element, where, out) : AJ_ERR_MEMORY;
    if (status != AJ_OK) {
        mem_free(keeper);
        return status;
    }
    keeper->references = 1;
    (*out)->keeper = keeper;
    (*out)->follows_gradient = true;
    return AJ_OK;
}

aj_status array_over(aj_device *device, const type *element, const layout *where, aj_array **out)
{
    runtime_lock();
    buffer *holder = (buffer *)intervals_find(&published, where->low, where->high, retain_if_holder,
                                              &(place){device, where});
    runtime_unlock();
    buffer *memory = holder ? holder : buffer_new(device);
    if (!memory)
        return AJ_ERR_MEMORY;
    if (!holder) {
        memory->wrapped = true;
        memory->low = where->low;
        memory->high = where->high;
        buffer_publish(memory);
    }
    aj_status status = (holder ? array_as_alias : array_in)(memory, element, where, out);
    buffer_release(memory);
    return status;
}

void array_set_deleter(aj_array *wrapped, void (*deleter)(void *context), void *context)
{
    alias_keeper *keeper = wrapped->keeper;
    *(keeper ? &keeper->deleter : &wrapped->buffer->deleter) = deleter;
    *(keeper ? &keeper->context : &wrapped->buffer->context) = context;
}

static void keeper_release(alias_keeper *keeper)
{
    if (!keeper || --keeper->references)
        return;
    if (keeper->deleter)
        keeper->deleter(keeper->context);
    mem_free(keeper);
}

aj_array *aj_array_retain(aj_array *array)
{
    if (array)
        atomic_fetch_add_explicit(&array->references, 1, memory_order_relaxed);
    return array;
}

void aj_array_release(aj_array *array)
{
    while (array) {
        if (atomic_load_explicit(&array->buffer->released, memory_order_relaxed))
            notice_post(&array->buffer->released);
        if (--array->references)
            return;
        if (array->is_first) {
            runtime_lock();
            array->buffer->first_array = NULL;
            runtime_unlock();
        }
        aj_array *grad = array->grad;
        keeper_release(array->keeper);
        buffer_release(array->buffer);
        mem_free(array);
        array = grad;
    }
}

aj_array *array_gradient(const aj_array *array)
{
    if (!array->grad)
        return NULL;
    runtime_lock();
    aj_array *grad = aj_array_retain(array->grad);
    runtime_unlock();
    return grad;
}

static aj_status part_of_gradient(const aj_array *grad, const layout *base, const aj_array *view,
                                  aj_array **out)
{
    layout where;
    TRY(layout_transfer(&where, &view->layout, base, &grad->layout));
    return array_in(grad->buffer, view->type, &where, out);
}

aj_status gradient_of_view(const aj_array *base, const aj_array *view, aj_array **out)
{
    aj_array *grad = array_gradient(base);
    aj_status status = grad ? part_of_gradient(grad, &base->layout, view, out) : AJ_OK;
    aj_array_release(grad);
    return status;
}

aj_status array_follow_gradient(aj_array *view)
{
    buffer *memory = view->buffer;
    uint32_t changes = memory->gradient_changes;
    if (!view->follows_gradient || view->gradient_changes == changes)
        return AJ_OK;
    runtime_lock();
    const aj_array *first = memory->first_array;
    aj_array *whole = first ? aj_array_retain(first->grad) : NULL;
    layout base = first ? first->layout : view->layout;
    runtime_unlock();
    if (!first)
        return AJ_OK;

    aj_array *part = NULL;
    aj_status status = whole ? part_of_gradient(whole, &base, view, &part) : AJ_OK;
    aj_array_release(whole);
    TRY(status);
    runtime_lock();
    part = atomic_exchange(&view->grad, part);
    view->gradient_changes = changes;
    runtime_unlock();
    aj_array_release(part);
    return AJ_OK;
}

bool type_has_floats(const type *of)
{
    if (of->scalar != IR_VOID)
        return ir_is_float(of->scalar);
    for (uint32_t i = 0; i < of->leaf_count; i++) {
        if (ir_is_float(of->leaves[i].scalar))
            return true;
    }
    return false;
}

aj_status array_check_like(const aj_array *given, const aj_array *model, const char *what)
{
    const layout *has = &given->layout;
    const layout *needs = &model->layout;
    if (given->type != model->type)
        return fail(AJ_ERR_TYPE, "%s needs elements of type %s, but has %s", what,
                    model->type->name, given->type->name);
    if (!layouts_same_shape(has, needs))
        return fail(AJ_ERR_ARGUMENT, "%s needs shape %s, but has %s", what,
                    spell_shape(needs->view.shape, needs->ndim).text,
                    spell_shape(has->view.shape, has->ndim).text);
    return AJ_OK;
}
