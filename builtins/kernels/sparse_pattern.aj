// Finding where a sparse matrix has blocks.
//
// Each way first counts the blocks of each row. The rows then get their room, and a second launch
// writes as many columns as fit.

const EXCEEDED = 1 // AJ_SPARSE_OVERFLOWED

kernel list_rows(pattern: P, rows: i32[]) options(check_bounds=true) {
    rows[tid()] = _row_of(pattern, tid())
}

kernel take_capacities(capacities: i32[], counts: i32[]) {
    let row = tid()
    assert capacities[row] >= 0, "the capacity of a row of a sparse matrix is negative"
    counts[row] = capacities[row]
}

kernel fit_padded_rows(counts: i32[], offsets: i32[], row_counts: i32[], status: i32[]) {
    let row = tid()
    let room = offsets[row + 1] - offsets[row]
    row_counts[row] = min(counts[row], room)
    if counts[row] > room { atomic_max(status, 0, EXCEEDED) }
}

kernel report_overflow(offsets: i32[], slots: i32, status: i32[]) {
    if offsets[-1] > slots {
        status[0] = EXCEEDED
        printf("a sparse product has %d blocks, which exceeded its bound of %d\n", offsets[-1], slots)
    }
}

// Added rows are empty.
kernel copy_offsets(given: i32[], slots: i32, offsets: i32[]) {
    let row = tid()
    offsets[row] = min(given[min(row, len(given) - 1)], slots)
}

kernel make_diagonal(length: i32, offsets: i32[], columns: i32[]) {
    let row = tid()
    offsets[row] = min(row, length)
    if row < length { columns[row] = row }
}

// Each block of `source`, with `from` scalars a side, meets `parts` blocks that have `to`.
kernel list_parts(source: P, from: vec2i, to: vec2i, parts: vec2i, transposed: bool,
                  rows: i32[], columns: i32[]) options(check_bounds=true) {
    let triplet = tid()
    let slot = triplet / (parts.x * parts.y)
    let part = triplet % (parts.x * parts.y)
    let source_row = _row_of(source, slot)
    let row = source_row * from.x / to.x + part / parts.y if source_row >= 0 else -1
    let column = source.columns[slot] * from.y / to.y + part % parts.y
    rows[triplet] = where(transposed, column, row)
    columns[triplet] = where(transposed, row, column)
}

// ------------------------------------------------------------------------------- sums and products

func slots_if_any(pattern: _Pattern, row: i32) {
    if pattern.row_count == 0 { return 0, 0 }
    return _slots_of(pattern, row)
}

// The output is the counts in the first launch, and the result in the second.
func put_column(counts: i32[], row: i32, place: i32, column: i32) {}

func put_column(result: _Pattern, row: i32, place: i32, column: i32) {
    let first, end = _slots_of(result, row)
    if first + place < end { result.columns[first + place] = column }
}

func put_count(counts: i32[], row: i32, count: i32) { counts[row] = count }
func put_count(result: _Pattern, row: i32, count: i32) {}

const NO_COLUMN = 0x7fffffff

func column_at(pattern: _Pattern, slot: i32, end: i32) -> i32 {
    return pattern.columns[slot] if slot < end else NO_COLUMN
}

kernel merge_two_rows(x: P, y: P, output) options(check_bounds=true) {
    let row = tid()
    var in_x, x_end = slots_if_any(x, row)
    var in_y, y_end = slots_if_any(y, row)
    var count = 0
    while in_x < x_end or in_y < y_end {
        let of_x = column_at(x, in_x, x_end)
        let of_y = column_at(y, in_y, y_end)
        put_column(output, row, count, min(of_x, of_y))
        count += 1
        in_x += i32(of_x <= of_y)
        in_y += i32(of_y <= of_x)
    }
    put_count(output, row, count)
}

// A cursor walks a row of y: it is the column, the slot and the row's end. The heap of a row of x
// lies in that row's slots, with the least column first.
func sift_down(heap: vec3i[], first: i32, size: i32, from: i32, cursor: vec3i) {
    var at = from
    while 2 * at + 1 < size {
        var child = 2 * at + 1
        if child + 1 < size and heap[first + child + 1].x < heap[first + child].x { child += 1 }
        if heap[first + child].x >= cursor.x { break }
        heap[first + at] = heap[first + child]
        at = child
    }
    heap[first + at] = cursor
}

// The columns of x @ y + z.
kernel merge_many_rows(x: P, y: P, z: P, heap: vec3i[], output) options(check_bounds=true, simd=false) {
    let row = tid()
    let first, end = _slots_of(x, row)
    for slot in reversed(first..end) {
        let in_y, y_end = _slots_of(y, x.columns[slot])
        sift_down(heap, first, end - first, slot - first, vec3i(column_at(y, in_y, y_end), in_y, y_end))
    }
    var in_z, z_end = slots_if_any(z, row)
    var count = 0
    var last = -1
    while true {
        let top = heap[first] if first < end else vec3i(NO_COLUMN)
        let column = min(top.x, column_at(z, in_z, z_end))
        if column == NO_COLUMN { break }
        if column != last {
            put_column(output, row, count, column)
            count += 1
            last = column
        }
        if column == top.x {
            let next = vec3i(column_at(y, top.y + 1, top.z), top.y + 1, top.z)
            sift_down(heap, first, end - first, 0, next)
        } else {
            in_z += 1
        }
    }
    put_count(output, row, count)
}
