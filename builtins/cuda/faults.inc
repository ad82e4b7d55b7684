/* Reporting a failed check. codegen/emit/cuda.h declares the record and the channel for the host. */

//@ aj_fault aj_fault_record aj_fault_channel aj_claim aj_publish
struct aj_fault {
    u32 site, item;
    i64 index, extent;
};

struct aj_fault_record {
    u32 site;
    i32 thread[4];
    i64 index, extent, shape[4];
    u64 function;
};

struct aj_fault_channel {
    aj_fault_record *record;
    u32 claimed;
};

AJ_INLINE bool aj_claim(aj_fault_channel *channel) { return !atomicExch(&channel->claimed, 1); }

/* No fence: with one anywhere in a kernel, each of its atomics waits for a result. */
AJ_INLINE void aj_publish(aj_fault_record *record, aj_fault fault, u64 function)
{
    record->index = fault.index;
    record->extent = fault.extent;
    record->function = function;
    record->site = fault.site;
}
