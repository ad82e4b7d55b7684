/* How a kernel meets the runtime. These mirror ir_arguments and simd_task. */

//@ aj_arguments aj_add aj_task
typedef struct {
    char *data;
    i64 shape[4];
    i64 strides[4];
} aj_array;

typedef struct {
    i32 dim[4];
    const u64 *params;
    const aj_array *roots;
} aj_arguments;

typedef struct {
    u64 cell;
    f64 amount;
} aj_add;

typedef struct aj_task {
    i32 begin[4];
    i32 end[4];
    char *scratch;
    u32 site;
    i32 thread[4];
    i64 index;
    i64 extent;
    bool streams;
    aj_add *next_add;
    aj_add *end_of_adds;
    void (*make_room)(struct aj_task *task);
    bool (*must_stop)(struct aj_task *task);
    void (*print)(struct aj_task *task, const char *format, ...);
    void *launch;
} aj_task;

#define AJ_ENTRY __attribute__((visibility("default")))

//@ aj_fail_if
/* The code at `failed` adds the first lane's thread index. */
#define aj_fail_if(condition, failed_lane, failed_site, failed_index, failed_extent) \
    if (AJ_RARELY(condition)) {                                                      \
        i32 lane = failed_lane;                                                      \
        task->site = failed_site;                                                    \
        task->thread[AJ_LAST_AXIS] = lane;                                           \
        task->index = failed_index;                                                  \
        task->extent = failed_extent;                                                \
        goto failed;                                                                 \
    }

//@ aj_fail_lanes
#define aj_fail_lanes(mask, ...) aj_fail_if(aj_any_i32(mask), aj_first_lane(mask), __VA_ARGS__)

//@ aj_check_call
/* A function reports the sites of the first call to it, which lies `distance` before this one. */
#define aj_check_call(call, distance) \
    if (AJ_RARELY(!call.returned)) {  \
        if (!task->site)              \
            return;                   \
        task->site += distance;       \
        goto failed;                  \
    }

//@ aj_end_block
/* A branch that is never taken, though the compiler cannot tell. */
#define aj_end_block()                          \
    if (AJ_RARELY(*(volatile u32 *)&task->site)) \
    goto failed
