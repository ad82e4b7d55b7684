/* What a tape holds: its entries in order, the arrays that they use, and the values and logs that
 * their adjoints need. Gradients are not looked up until backward (gradients.h). */
#pragma once

#include "runtime/op/barrier.h"
#include "runtime/op/elements.h"
#include "runtime/op/modes.h"

/* A buffer that the tape has seen; a use keeps it alive. */
typedef struct buffer_use {
    interval by_handle; /* first, so that an interval is its record */
    struct buffer_use *next;
    buffer *buffer;
    struct use *uses;
    size_t use_count;
    uint64_t first_version;
    uint64_t version;
    uint64_t
        recorded_since; /* only tapes wrote it from this version to the first, one still alive */
    contents found;
    bool was_edited;    /* perhaps, through a map, since a tape left it */
    uintptr_t read_low; /* all that it has read lies between these */
    uintptr_t read_high;
    bool written;
    bool active;
    bool in_callers_step;
    const struct entry *last_entry;

    /* For replay, if it was made while recording and then written: its first contents. */
    bool restores;
    bool starts_as_pattern;
    bool is_copied; /* into `first_copy`, unless a budget has given up; else they are zeros */
    aj_array *first_copy;

    /* With a budget. */
    struct region *region;
    uintptr_t unreal_start; /* once it is emptied: see budget/orphans.h */
    aj_array *stand_in;     /* for it then, during a replay */
} buffer_use;

/* An array handle that the tape has seen. */
typedef struct use {
    interval by_address; /* first, so that an interval in `active` is its use */
    interval by_handle;
    struct use *next;
    aj_array *array;
    buffer_use *buffer;
    struct use *next_in_buffer;
    bool listed;
    bool in_active;
    bool differentiated;
    bool written; /* by a differentiated entry, so its gradient is a seed */

    /* While it is mapped: see mapped.h. */
    aj_array *mapped_copy;
    aj_array *hash_change;
    bool is_hashed;

    uint64_t stamp_time; /* of the last stamp that the tape has taken in for it */

    /* See checkpoints.h. */
    sample found;
    struct tape_start *start; /* instead, if its first write was captured */
    bool is_overwritten;      /* before anything read it */

    /* The latest watch on its values. */
    watch *needed;
    size_t watch_count; /* while the tape is being described */

    /* For tape_add_source(). */
    aj_array *source_gradient;

    /* During a replay, if a budget has emptied its buffer. */
    aj_array *stand_in;

    /* During backward. */
    aj_array *own;      /* the caller's gradient, or NULL */
    aj_array *gradient; /* the one that adjoints use: `own`, or lent */
    aj_array *used_up;  /* for retain_grad */
    struct gradient_group *group;
    bool seeded;
    uint64_t next_segment; /* the tape that began where this one ends, by the values; or 0 */
    bool is_followed;      /* this and the next two: see zeros.h */
    bool is_zero;
    uint64_t changes_at_start;
} use;

typedef struct {
    use *use; /* NULL for an array that was not given */
    bool differentiated;
    bool written;
} operand;

typedef struct log_pool {
    struct log_pool *next;
    aj_array *words;
    aj_array *used;
    uint64_t capture; /* the serial number of the graph that fills it, or 0 */
    size_t launches;
} log_pool;

/* What the tape keeps for one root of an adjoint, or one array of a custom op. */
typedef struct {
    watch *values;
    aj_array *log;
    const layout *restored; /* by a budget, for as long as the adjoint runs */
} kept_root;

typedef enum {
    BACKWARD_ENABLED,
    DISABLED_BY_KERNEL,
    DISABLED_BY_MODULE,
    DISABLED_BY_PROCESS
} backward_switch;

typedef struct launch_entry {
    const call *call; /* this and the kernel are the op's */
    aj_kernel *kernel;
    derivation *derivation; /* NULL if there is no adjoint to run */
    log_pool *pool;
    uint64_t late_faults; /* its device's, before the launch */
    backward_switch disabled;
    bool adopted;                       /* a caller's step stands for its derivative */
    bool is_of_earlier_round;           /* more was recorded after a backward that it was part of */
    struct launch_entry *warned_before; /* during backward */
} launch_entry;

typedef struct entry {
    struct entry *earlier;
    struct entry *later;
    op op;             /* the uses keep its arrays alive */
    operand *operands; /* one for each of those */
    kept_root *kept;
    bool live;           /* during backward: some gradient that is asked for may pass through it */
    struct trace *trace; /* with a budget */
    uint64_t tangent_serial;

    /* Of an upload or an edit. */
    bool follows_read;       /* the host had just read the old values */
    bool overwrites_path;    /* the tape had written them */
    bool is_in_callers_step; /* it may be the work of the record_func that follows */
    union {
        launch_entry launch;
        char *untracked; /* the stamp's cause */
        struct {
            aj_array *before;
            aj_array *after;
        } edit;
    } as;
} entry;

typedef struct recording {
    uint64_t serial;
    uint64_t began;                   /* the stamp_time() at which it first recorded, or 0 */
    const struct recording *replayed; /* while this one is being made by a replay */
    struct history *history;          /* NULL without a budget: see budget/budget.h */
    bool has_sources;                 /* see tape_add_source() */
    entry *first;
    entry *last;
    uint64_t launches;
    bool has_untracked;
    bool has_disabled;       /* some launch had enable_backward off */
    interval_set cut_writes; /* see cut_writes.h */

    use *uses;
    interval_set handles;
    interval_set active; /* the written uses, one for each layout */
    use **listed;        /* those with a gradient, in order */
    size_t listed_count;
    size_t listed_capacity;
    size_t mapped_copy_count;

    buffer_use *buffer_list;
    interval_set buffers;

    aj_graph *graph; /* the last that any entry was captured in */
    const entry *last_captured;
    const entry *last_reversed; /* the last entry at the time of the latest backward */
    watch_set needs;
    bool needs_disposable;
    log_pool *pools;
    uint64_t log_bytes;
    uint64_t copied_bytes; /* other than by watches */
    uint64_t uploaded_bytes;
    bool faulted;
    char *refusal; /* why backward cannot be right, or NULL */
} recording;

struct aj_tape {
    recorder recorder; /* first, so that the thread's recorder is its tape */
    uint64_t identity;
    _Atomic int handles;    /* the caller's */
    _Atomic int references; /* one for all those, and the recording thread's */
    bool is_recording;
    bool busy; /* in backward or replay */
    recording *work;
    uint64_t budget;
    bool by_hand; /* for AJ_LAUNCH_ADJOINT, whose seeds are whatever the gradients hold */
};

/* Fails if the tape is busy, or recording on another thread. */
aj_status tape_check_idle(const aj_tape *tape);

/* Between these the tape is busy and stays alive, and no tape that was recording records. */
recorder *tape_enter(aj_tape *tape);
void tape_leave(aj_tape *tape, recorder *paused);

/* The tape takes over the recording, and gives up the one that it had. */
recording *tape_exchange(aj_tape *tape, recording *work);

/* NULL with the error set. */
recording *recording_new(uint64_t serial, uint64_t budget);
void recording_free(recording *work);

/* Whether overwriting what the adjoints need makes the tape stale, instead of making a copy. */
void set_needs_disposable(recording *work, bool disposable);

/* Makes backward refuse with this thread's last error, unless it already refuses. */
aj_status keep_refusal(recording *work);

/* NULL if the tape has not seen the handle. */
use *use_find(const recording *work, const aj_array *array);

/* Finds or adds the use, and lists it if the array has a gradient. */
aj_status use_get(recording *work, aj_array *array, use **out);

/* Counts the array as written by a differentiated entry, so that its gradient is a seed. */
void use_activate(recording *work, use *seen);

/* For a use whose array is about to lose its memory and gradient. */
void use_retire(recording *work, use *seen);

/* Whether the array overlaps something that a differentiated entry wrote. */
bool is_active(const recording *work, const aj_array *array);

/* Whether a gradient can pass through the array. */
bool has_gradient_path(const recording *work, const aj_array *array);

bool knows_buffer(const recording *work, const buffer *memory);

/* During a replay: what the old recording knew of the buffer. Otherwise NULL. */
const buffer_use *replayed_use(const recording *work, const buffer *memory);

/* Whether only the buffer's uses own their gradients, if any. Gives the buffer of those, or NULL.
 */
bool owns_gradients(const buffer_use *seen, const buffer **out);

/* Records the buffer's version, so that its latest writes do not count as foreign. */
void accept_writes(const recording *work, buffer *memory);

/* An entry with a copy of the op, and empty operands. NULL with the error set. */
entry *entry_new(const op *work);
void entry_free(entry *step);

/* These bracket an entry's forward work, once its operands are set. The first looks for changes
 * made from outside. The second appends the entry, even if it fails. */
aj_status entry_open(recording *work, entry *step);
aj_status entry_close(recording *work, entry *step);

/* Adds an entry for what was done to one array outside the tape's sight. NULL with the error set.
 */
entry *entry_add_outside(recording *work, op_kind kind, use *seen);

/* Adds such an entry if the array has a stamp from the time of the recording. */
aj_status admit_untracked(recording *work, aj_array *array);

/* Announces a launch's writes, given the rows that it may write of each root. masks_end() must come
 * after the launch. */
aj_status announce_rows(const call *launch, const row_span *written, write_mask **masks);

/* Has the entry's `kept` at `index` follow the present values in `part` of the use's array. */
aj_status keep_values(recording *work, entry *step, uint32_t index, use *seen, const layout *part);

/* tape_record() for each kind. */
aj_status record_transfer(recording *work, const op *transfer);
aj_status record_launch(aj_tape *tape, const call *launch);
aj_status record_custom(recording *work, const op *custom_op);
