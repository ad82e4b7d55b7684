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

// ---------------------------------------------------------------------------------------- triplets

func is_zero(values: bool, triplet: i32) { return false }
func is_zero(values: B[], triplet: i32) { return values[triplet] == B() }

// Triplets that are left out come after the last row.
func row_of(triplet: i32, rows: i32[], columns: i32[], pruned_values, count: i32[], shape: vec2i) {
    let is_inside = (u32(rows[triplet]) < u32(shape.x)) & (u32(columns[triplet]) < u32(shape.y))
    let is_counted = len(count) == 0 or triplet < count[0]
    return where(is_inside & is_counted & not is_zero(pruned_values, triplet), rows[triplet], shape.x)
}

// A CPU puts the triplets into their rows by counting, and then sorts each row in its cache. An item
// is a triplet's column and then its index.
kernel count_rows(rows: i32[], columns: i32[], pruned_values, count: i32[], shape: vec2i,
                  kept_rows: i32[], counts: i32[]) {
    let row = row_of(tid(), rows, columns, pruned_values, count, shape)
    kept_rows[tid()] = row
    counts[u32(row)] += 1
}

// Each thread has a band of rows. A row's cursor moves from its start to its end.
kernel fill_rows(kept_rows: i32[], columns: i32[], band: i32, cursors: i32[], items: u64[]) options(simd=false) {
    let first = tid() * band
    let size = u32(max(min(band, len(cursors) - 1 - first), 0))
    for triplet in 0..len(kept_rows) {
        let row = u32(kept_rows[u32(triplet)])
        if row - u32(first) < size {
            let place = cursors[row]
            items[u32(place)] = (u64(u32(columns[u32(triplet)])) << 32) | u64(u32(triplet))
            cursors[row] = place + 1
        }
    }
}

func items_of(cursors: i32[], row: i32) { return (cursors[row - 1] if row > 0 else 0), cursors[row] }

// Shell sort, which for a short row is insertion.
kernel sort_rows(cursors: i32[], items: u64[], counts: i32[]) options(simd=false) {
    let first, end = items_of(cursors, tid())
    var gap = (end - first) / 4 if end - first > 48 else 1
    while gap > 0 {
        for next in first + gap..end {
            let item = items[u32(next)]
            var at = next
            while at - gap >= first and items[u32(at - gap)] > item {
                items[u32(at)] = items[u32(at - gap)]
                at -= gap
            }
            items[u32(at)] = item
        }
        gap = 1 if gap == 2 else i32(i64(gap) * 5 / 11)
    }
    var count = i32(first < end)
    for i in first + 1..end { count += i32(items[u32(i)] >> 32 != items[u32(i - 1)] >> 32) }
    counts[tid()] = count
}

kernel place_rows(cursors: i32[], items: u64[], first_runs: i32[], pattern: P, order: i32[],
                  ends: i32[]) options(check_bounds=true, simd=false) {
    let first, end = items_of(cursors, tid())
    let first_slot, end_slot = _slots_of(pattern, tid())
    var place = -1
    var last = -1
    for i in first..end {
        let column = i32(items[i] >> 32)
        place += i32(column != last)
        last = column
        order[i] = i32(items[i])
        ends[first_runs[tid()] + place] = i + 1
        if first_slot + place < end_slot { pattern.columns[first_slot + place] = column }
    }
}

// A GPU sorts all the triplets by a key, which is the row and then the column.
kernel make_keys(rows: i32[], columns: i32[], pruned_values, count: i32[], shape: vec2i,
                 column_bits: i32, keys: K[]) {
    let row = row_of(tid(), rows, columns, pruned_values, count, shape)
    keys[tid()] = (K(row) << K(column_bits)) | K(where(row < shape.x, columns[tid()], 0))
}

// Equal keys form a run, which becomes one block.
kernel count_runs(sorted: K[], row_count: i32, column_bits: i32, starts_run: i32[], counts: i32[]) {
    let i = tid()
    let row = i32(sorted[i] >> K(column_bits))
    let starts = (row < row_count) & ((i == 0) | (sorted[max(i - 1, 0)] != sorted[i]))
    starts_run[i] = i32(starts)
    if starts { counts[row] += 1 }
}

kernel place_runs(sorted: K[], column_bits: i32, runs_so_far: i32[], first_runs: i32[],
                  pattern: P, ends: i32[]) options(check_bounds=true) {
    let i = tid()
    let row = i32(sorted[i] >> K(column_bits))
    if row < pattern.row_count and (i == len(sorted) - 1 or sorted[i + 1] != sorted[i]) {
        let run = runs_so_far[i] - 1
        let first, end = _slots_of(pattern, row)
        let slot = first + run - first_runs[row]
        ends[run] = i + 1
        if slot < end { pattern.columns[slot] = i32(sorted[i] - (K(row) << K(column_bits))) }
    }
}

kernel list_slots(order: i32[], ends: i32[], pattern: P, slots: i32[]) options(check_bounds=true) {
    let slot = tid()
    if slot < pattern.offsets[pattern.row_count] {
        for i in (ends[slot - 1] if slot > 0 else 0)..ends[slot] { slots[order[i]] = slot }
    }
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
