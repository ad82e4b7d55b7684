/* The driver grants access to plain allocations and to pools separately. Our arrays come from a
 * pool of our own, so either kind of access opens that pool. */
#include "runtime/device/cuda/peer.h"

#include "runtime/device/cuda/device.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static bool are_gpus(const aj_device *a, const aj_device *b)
{
    return a->backend == &cuda_backend && b->backend == &cuda_backend;
}

static uint64_t bit_of(const cuda_device *device)
{
    return UINT64_C(1) << device->base.ordinal;
}

static _Atomic uint64_t *grants_of(cuda_device *accessor, aj_peer_kind kind)
{
    return kind == AJ_PEER_POOL ? &accessor->reaches_pool : &accessor->reaches_memory;
}

static bool is_granted(const cuda_device *owner, cuda_device *accessor, aj_peer_kind kind)
{
    return atomic_load(grants_of(accessor, kind)) & bit_of(owner);
}

static aj_status check_pair(const aj_device *owner, const aj_device *accessor, aj_peer_kind kind)
{
    if (!owner || !accessor)
        return fail(AJ_ERR_ARGUMENT, "peer access needs two devices, but one is NULL");
    if (kind != AJ_PEER_MEMORY && kind != AJ_PEER_POOL)
        return fail(AJ_ERR_ARGUMENT, "%d is not an aj_peer_kind", (int)kind);
    return are_gpus(owner, accessor) ? cuda_check_process() : AJ_OK;
}

static aj_status is_supported(const cuda_device *owner, const cuda_device *accessor,
                              aj_peer_kind kind, bool *out)
{
    int able = 1;
    if (owner != accessor)
        TRY(DRIVER(cuDeviceCanAccessPeer, &able, accessor->handle, owner->handle));
    *out = able && (owner == accessor || kind != AJ_PEER_POOL || owner->has_pools);
    return AJ_OK;
}

aj_status aj_peer_access_get(aj_device *owner, aj_device *accessor, aj_peer_kind kind,
                             bool *supported, bool *enabled)
{
    TRY(check_pair(owner, accessor, kind));
    bool able = false;
    if (are_gpus(owner, accessor))
        TRY(is_supported(cuda_device_of(owner), cuda_device_of(accessor), kind, &able));
    if (supported)
        *supported = able;
    if (enabled)
        *enabled = able && (owner == accessor ||
                            is_granted(cuda_device_of(owner), cuda_device_of(accessor), kind));
    return AJ_OK;
}

static aj_status open_pool(const cuda_device *owner, const cuda_device *accessor, bool open)
{
    cu_access access = {{CU_ON_DEVICE, accessor->base.ordinal},
                        open ? CU_READ_WRITE : CU_NO_ACCESS};
    return owner->pool ? DRIVER(cuMemPoolSetAccess, owner->pool, (const void *)&access, 1) : AJ_OK;
}

/* Another library may have done the same already. */
static aj_status open_context(const cuda_device *owner, bool open)
{
    cu_result result = open ? driver.cuCtxEnablePeerAccess(owner->context, 0)
                            : driver.cuCtxDisablePeerAccess(owner->context);
    if (result == (open ? CU_PEER_ALREADY_ENABLED : CU_PEER_NOT_ENABLED))
        return AJ_OK;
    return driver_status(result, open ? "cuCtxEnablePeerAccess" : "cuCtxDisablePeerAccess");
}

/* In the accessor's context. Whatever fails, no grant is left on that the driver has off. */
static aj_status change(const cuda_device *owner, cuda_device *accessor, aj_peer_kind kind,
                        bool enable)
{
    if (!enable) {
        atomic_fetch_and(grants_of(accessor, kind), ~bit_of(owner));
        TRY(driver_status(streams_finish(accessor), "cuCtxSynchronize"));
    }
    bool other_kind =
        is_granted(owner, accessor, kind == AJ_PEER_POOL ? AJ_PEER_MEMORY : AJ_PEER_POOL);
    if (kind == AJ_PEER_MEMORY)
        TRY(open_context(owner, enable));
    TRY(open_pool(owner, accessor, enable || other_kind));
    if (enable) {
        atomic_store(&accessor->has_had_peers, true);
        atomic_fetch_or(grants_of(accessor, kind), bit_of(owner));
    }
    return AJ_OK;
}

static aj_status set_between_gpus(cuda_device *owner, cuda_device *accessor, aj_peer_kind kind,
                                  bool enable)
{
    bool able = false;
    TRY(is_supported(owner, accessor, kind, &able));
    if (!able && enable)
        return fail(AJ_ERR_UNSUPPORTED, "%s cannot access the %s of %s; copy the arrays instead",
                    accessor->base.name, kind == AJ_PEER_POOL ? "memory pool" : "memory",
                    owner->base.name);
    if (!able || owner == accessor)
        return AJ_OK;

    context_guard guard;
    TRY(cuda_start(owner));
    TRY(cuda_enter(accessor, &guard));
    (void)pthread_mutex_lock(&lock);
    aj_status status = change(owner, accessor, kind, enable);
    (void)pthread_mutex_unlock(&lock);
    cuda_leave(guard);
    return status;
}

aj_status aj_peer_access_set(aj_device *owner, aj_device *accessor, aj_peer_kind kind, bool enable)
{
    TRY(check_pair(owner, accessor, kind));
    if (are_gpus(owner, accessor))
        return set_between_gpus(cuda_device_of(owner), cuda_device_of(accessor), kind, enable);
    if (enable)
        return fail(AJ_ERR_ARGUMENT, "peer access is between GPUs, not %s and %s", owner->name,
                    accessor->name);
    return AJ_OK;
}

static aj_status is_in_pool(cuda_device *owner, const void *data, bool *out)
{
    cu_pool pool = owner->pool;
    if (data)
        TRY(DRIVER_ON(owner, cuPointerGetAttribute, (void *)&pool, CU_POINTER_POOL,
                      device_pointer(data)));
    *out = pool == owner->pool;
    return AJ_OK;
}

aj_status peer_check_reach(const aj_device *accessor, const aj_device *owner, const void *data)
{
    cuda_device *from = cuda_device_at(owner->ordinal);
    cuda_device *to = cuda_device_at(accessor->ordinal);
    bool reached = is_granted(from, to, AJ_PEER_MEMORY);
    if (!reached && is_granted(from, to, AJ_PEER_POOL))
        TRY(is_in_pool(from, data, &reached));
    if (reached)
        return AJ_OK;

    bool able = false;
    TRY(is_supported(from, to, AJ_PEER_MEMORY, &able));
    if (!able)
        return fail(AJ_ERR_ARGUMENT, "copy it there, since %s cannot access %s", accessor->name,
                    owner->name);
    return fail(AJ_ERR_ARGUMENT,
                "copy it there, or call set_peer_access_enabled(\"%s\", \"%s\", True) (in C, "
                "aj_peer_access_set)",
                owner->name, accessor->name);
}

/* A tape's backward may come after access was turned off, so this checks again. */
aj_status peer_find_owners(const cuda_device *device, const ir_func *fn,
                           const ir_arguments *arguments, uint64_t *owners)
{
    *owners = 0;
    for (uint32_t i = 0; i < fn->roots.count; i++) {
        cu_pointer data = device_pointer(arguments->roots[i].data);
        int ordinal = device->base.ordinal;
        if (!fn->roots.items[i].usage || !data)
            continue;
        cu_result result = driver.cuPointerGetAttribute(&ordinal, CU_POINTER_DEVICE, data);
        if (result == CU_INVALID_VALUE)
            continue; /* an empty view may point past its buffer */
        TRY(driver_status(result, "cuPointerGetAttribute"));

        const cuda_device *owner = cuda_device_at(ordinal);
        if (!owner || owner == device)
            continue;
        if (peer_check_reach(&device->base, &owner->base, arguments->roots[i].data) != AJ_OK)
            return fail(AJ_ERR_ARGUMENT, "'%s' runs on %s, but '%s' is on %s: %s", fn->name,
                        device->base.name, fn->roots.items[i].name, owner->base.name,
                        aj_last_error());
        *owners |= bit_of(owner);
    }
    return AJ_OK;
}

aj_status peer_wait_for(cuda_device *device, uint64_t owners)
{
    if (owners && stream_is_diverted())
        return fail(AJ_ERR_UNSUPPORTED, "a CUDA graph cannot be ordered with another GPU's work");
    for (; owners; owners &= owners - 1) {
        cuda_device *owner = cuda_device_at(__builtin_ctzll(owners));
        TRY(cuda_start(owner));
        TRY(stream_order(stream_current(owner), stream_current(device)));
    }
    return AJ_OK;
}

aj_status cuda_follow(aj_device *device, aj_device *other)
{
    TRY(cuda_start(cuda_device_of(device)));
    return peer_wait_for(cuda_device_of(device), bit_of(cuda_device_of(other)));
}

aj_status peer_hold_back(cuda_device *device, uint64_t owners)
{
    for (; owners; owners &= owners - 1) {
        cuda_device *owner = cuda_device_at(__builtin_ctzll(owners));
        TRY(stream_order(stream_current(device), stream_current(owner)));
    }
    return AJ_OK;
}

aj_status cuda_copy_from_peer(aj_device *base, void *to, aj_device *other, const void *from,
                              size_t bytes)
{
    cuda_device *device = cuda_device_of(base);
    cuda_device *owner = cuda_device_of(other);
    TRY(cuda_follow(base, other));
    TRY(DRIVER_ON(device, cuMemcpyPeerAsync, device_pointer(to), device->context,
                  device_pointer(from), owner->context, bytes, stream_for_work(device)));
    return peer_hold_back(device, bit_of(owner));
}
