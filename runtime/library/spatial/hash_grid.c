/* Hash grids. builtins/kernels/hash_grid.aj builds one, and builtins/library/hash_grid.aj queries
 * it. A build is only launches and a fill, so tapes replay it and graphs capture it. */
#include <inttypes.h>
#include <math.h>

#include "runtime/library/algorithms/job.h"
#include "runtime/op/ids.h"
#include "runtime/op/modes.h"
#include "support/abi.h"
#include "support/memory.h"

enum {
    MOST_CELLS = 1 << 30,
    GROUP_BITS = 32
};

/* The arrays of the library's _HashGrid, then those that only a build uses. */
enum {
    BUILD,
    STARTS,
    ORDER,
    KEYS,
    HOMES,
    ARRIVALS,
    GRID_ARRAYS
};

struct aj_hash_grid {
    aj_device *device;
    uint64_t id;
    int32_t dim[3];
    int64_t capacity;
    aj_array *arrays[GRID_ARRAYS];
};

static const char AFTER_GROWTH[] = "a hash grid that it uses has since grown; reserve room for the "
                                   "most points first, and then record the work again";

static own_kernel count_arrivals = OWN_KERNEL("hash_grid.aj", "count_arrivals");
static own_kernel place_points = OWN_KERNEL("hash_grid.aj", "place_points");
static own_kernel order_points = OWN_KERNEL("hash_grid.aj", "order_points");
static own_kernel count_keys = OWN_KERNEL("hash_grid.aj", "count_keys");

static int64_t cell_count(const aj_hash_grid *grid)
{
    return (int64_t)grid->dim[0] * grid->dim[1] * grid->dim[2];
}

static aj_arg dim_argument(const aj_hash_grid *grid)
{
    return aj_arg_value(NULL, grid->dim, sizeof grid->dim);
}

static aj_arg array_argument(const aj_hash_grid *grid, int which)
{
    return aj_arg_array(grid->arrays[which]);
}

/* --------------------------------------------------------------------------------------- memory */

static void release_arrays(const aj_hash_grid *grid)
{
    for (int i = 0; i < GRID_ARRAYS; i++)
        aj_array_release(grid->arrays[i]);
}

static aj_status make_arrays(aj_hash_grid *grid)
{
    const struct {
        const char *dtype;
        int64_t count;
        uint32_t flags;
    } wanted[GRID_ARRAYS] = {
        [BUILD] = {"struct _GridBuild { cells_per_unit: f64, has_groups: bool }", 1, 0},
        [STARTS] = {"i32", cell_count(grid) + 2, 0},
        [ORDER] = {"i32", grid->capacity, AJ_UNINITIALIZED},
        [KEYS] = {"i64", grid->capacity, AJ_UNINITIALIZED},
        [HOMES] = {"vec2i", grid->capacity, AJ_UNINITIALIZED},
        [ARRIVALS] = {"vec2i", grid->capacity, AJ_UNINITIALIZED},
    };
    for (int i = 0; i < GRID_ARRAYS; i++)
        TRY(aj_array_create(grid->device, wanted[i].dtype, 1, &wanted[i].count, wanted[i].flags,
                            &grid->arrays[i]));
    return AJ_OK;
}

static aj_status copy_contents(const aj_hash_grid *to, const aj_hash_grid *from)
{
    aj_status status = AJ_OK;
    for (int i = 0; i < HOMES && status == AJ_OK; i++) {
        aj_array *front = NULL;
        TRY(array_part(to->arrays[i], 0, from->arrays[i]->layout.count, &front));
        status = aj_array_copy(front, from->arrays[i]);
        aj_array_release(front);
    }
    return status;
}

/* Every array is new, so those that a tape still holds for backward agree with each other. */
static aj_status move_to_new_arrays(aj_hash_grid *grid, int64_t capacity, bool keeps_contents)
{
    aj_hash_grid moved = {
        grid->device, grid->id, {grid->dim[0], grid->dim[1], grid->dim[2]}, capacity, {NULL}};
    aj_status status = make_arrays(&moved);
    if (status == AJ_OK && keeps_contents)
        status = copy_contents(&moved, grid);
    if (status == AJ_OK)
        status = id_update(grid->id,
                           OWN_ARGS(dim_argument(&moved), array_argument(&moved, BUILD),
                                    array_argument(&moved, STARTS), array_argument(&moved, ORDER),
                                    array_argument(&moved, KEYS)));
    release_arrays(status == AJ_OK ? grid : &moved);
    if (status == AJ_OK)
        *grid = moved;
    return status;
}

static aj_status check_count(int64_t count)
{
    if (count < 0 || count > INT32_MAX)
        return fail(AJ_ERR_ARGUMENT, "a hash grid holds from 0 to %d points, not %" PRId64,
                    INT32_MAX, count);
    return AJ_OK;
}

static aj_status check_dim(const int64_t *dim)
{
    int64_t cells = 1;
    for (int axis = 0; axis < 3; axis++) {
        if (dim[axis] < 1 || dim[axis] > MOST_CELLS / cells)
            return fail(AJ_ERR_ARGUMENT,
                        "a hash grid needs positive dimensions, with at most 2^30 cells in all, "
                        "but got %s",
                        spell_shape(dim, 3).text);
        cells *= dim[axis];
    }
    return AJ_OK;
}

aj_status aj_hash_grid_create(aj_device *device, int64_t dim_x, int64_t dim_y, int64_t dim_z,
                              aj_hash_grid **out)
{
    REQUIRE_OUT(out);
    REQUIRE(device);
    TRY(check_dim((const int64_t[]){dim_x, dim_y, dim_z}));
    aj_hash_grid *grid = mem_alloc(sizeof *grid);
    if (!grid)
        return AJ_ERR_MEMORY;
    *grid =
        (aj_hash_grid){.device = device, .dim = {(int32_t)dim_x, (int32_t)dim_y, (int32_t)dim_z}};
    aj_status status = id_create(device, "_HashGrid", AFTER_GROWTH, &grid->id);
    if (status == AJ_OK)
        status = move_to_new_arrays(grid, 0, false);
    if (status == AJ_OK)
        *out = grid;
    else
        aj_hash_grid_release(grid);
    return status;
}

void aj_hash_grid_release(aj_hash_grid *grid)
{
    if (!grid)
        return;
    id_drop(grid->id);
    release_arrays(grid);
    mem_free(grid);
}

uint64_t aj_hash_grid_id(const aj_hash_grid *grid)
{
    return grid ? grid->id : 0;
}

aj_status aj_hash_grid_reserve(aj_hash_grid *grid, int64_t count)
{
    REQUIRE(grid);
    TRY(check_count(count));
    return count > grid->capacity ? move_to_new_arrays(grid, count, grid->capacity > 0) : AJ_OK;
}

/* ------------------------------------------------------------------------------------- building */

static aj_status check_device(const aj_hash_grid *grid, const aj_array *array, const char *name)
{
    if (array->device != grid->device)
        return fail(AJ_ERR_ARGUMENT, "the hash grid is on %s, but its %s are on %s",
                    grid->device->name, name, array->device->name);
    return AJ_OK;
}

static aj_status check_points(const aj_hash_grid *grid, const aj_array *points)
{
    const type *of = points->type;
    if (points->layout.ndim != 1 || of->kind != TYPE_VECTOR || of->leaf_count != 3 ||
        !ir_is_float(of->scalar))
        return fail(AJ_ERR_TYPE,
                    "a hash grid's points are a 1D array of vec3, vec3d or vec3h, not a %uD array "
                    "of %s",
                    points->layout.ndim, of->name);
    TRY(check_count(points->layout.count));
    return check_device(grid, points, "points");
}

static aj_status check_groups(const aj_hash_grid *grid, const aj_array *groups, int64_t count)
{
    const type *of = groups->type;
    if (groups->layout.ndim != 1 || of->kind != TYPE_SCALAR || of->scalar != IR_I32)
        return fail(AJ_ERR_TYPE,
                    "a hash grid's groups are a 1D array of i32, not a %uD array of %s",
                    groups->layout.ndim, of->name);
    if (groups->layout.count != count)
        return fail(AJ_ERR_ARGUMENT,
                    "a hash grid needs a group for each of its %" PRId64
                    " points, but got %" PRId64,
                    count, groups->layout.count);
    return check_device(grid, groups, "groups");
}

static aj_status sort_by_counting(const aj_hash_grid *grid, aj_array *points, double cells_per_unit)
{
    int64_t count = points->layout.count;
    aj_arg starts = array_argument(grid, STARTS);
    aj_arg homes = array_argument(grid, HOMES);
    aj_arg arrivals = array_argument(grid, ARRIVALS);
    TRY(own_launch(&count_arrivals, grid->device, count, 0,
                   OWN_ARGS(aj_arg_array(points), dim_argument(grid), aj_arg_float(cells_per_unit),
                            array_argument(grid, BUILD), starts, homes)));
    TRY(scan_array(grid->arrays[STARTS], grid->arrays[STARTS], false, 0));
    TRY(own_launch(&place_points, grid->device, count, 0, OWN_ARGS(homes, starts, arrivals)));
    return own_launch(&order_points, grid->device, count, 0,
                      OWN_ARGS(arrivals, starts, array_argument(grid, ORDER)));
}

static aj_status sort_by_keys(job *work, const aj_hash_grid *grid, aj_array *points,
                              double cells_per_unit, aj_array *groups)
{
    int64_t count = points->layout.count;
    aj_array *const *own = grid->arrays;
    aj_array *unsorted = NULL;
    aj_array *keys = NULL;
    aj_array *order = NULL;
    TRY(job_view(work, own[HOMES], own[KEYS]->type, 0, 1, &count, NULL, &unsorted));
    TRY(job_view(work, own[KEYS], own[KEYS]->type, 0, 1, &count, NULL, &keys));
    TRY(job_view(work, own[ORDER], own[ORDER]->type, 0, 1, &count, NULL, &order));
    TRY(job_launch(work, &count_keys, count,
                   OWN_ARGS(aj_arg_array(points), aj_arg_array(groups), dim_argument(grid),
                            aj_arg_float(cells_per_unit), array_argument(grid, BUILD),
                            array_argument(grid, STARTS), aj_arg_array(unsorted))));
    TRY(scan_array(own[STARTS], own[STARTS], false, 0));

    uint32_t key_bits = groups ? GROUP_BITS : 0;
    for (int64_t cells = cell_count(grid); cells; cells >>= 1)
        key_bits++;
    return sort_indices(unsorted, key_bits, groups ? keys : NULL, order, 0);
}

/* A tape with a budget runs launches again, but not those that use the results of atomics. */
static aj_status sort_points(const aj_hash_grid *grid, aj_array *points, double cells_per_unit,
                             aj_array *groups)
{
    const recorder *tape = recorder_current();
    if (!groups && !(tape && tape->has_budget))
        return sort_by_counting(grid, points, cells_per_unit);
    job work = {.device = grid->device};
    return job_finish(&work, sort_by_keys(&work, grid, points, cells_per_unit, groups));
}

aj_status aj_hash_grid_build(aj_hash_grid *grid, aj_array *points, double cell_width,
                             aj_array *groups)
{
    REQUIRE(grid);
    REQUIRE(points);
    int64_t count = points->layout.count;
    TRY(check_points(grid, points));
    if (groups)
        TRY(check_groups(grid, groups, count));
    if (!(cell_width > 0) || !isnormal(cell_width))
        return fail(AJ_ERR_ARGUMENT, "a hash grid's cells need a positive, finite width, not %g",
                    cell_width);

    int64_t grown = grid->capacity + grid->capacity / 2;
    if (count > grid->capacity)
        TRY(move_to_new_arrays(grid, grown > count && grown <= INT32_MAX ? grown : count, false));
    TRY(id_note_build(grid->id));
    TRY(aj_array_fill(grid->arrays[STARTS], NULL, 0));
    aj_status status = count ? sort_points(grid, points, 1 / cell_width, groups) : AJ_OK;
    if (status != AJ_OK)
        (void)aj_array_fill(grid->arrays[STARTS], NULL, 0); /* empty, rather than half built */
    return status;
}
