// Sorting triplets by row and column, which gives a sparse matrix its pattern.
//
// `order` then lists the triplets block by block, those of a block as they were given, and `ends` says
// where each block's stop. Those that are left out come last.

func is_zero(values: bool, triplet: i32) { return false }
func is_zero(values: B[], triplet: i32) { return values[triplet] == B() }

// Triplets that are left out come after the last row.
func row_of(triplet: i32, rows: i32[], columns: i32[], pruned_values, count: i32[], shape: vec2i) {
    let is_inside = (u32(rows[triplet]) < u32(shape.x)) & (u32(columns[triplet]) < u32(shape.y))
    let is_counted = len(count) == 0 or triplet < count[0]
    return where(is_inside & is_counted & not is_zero(pruned_values, triplet), rows[triplet], shape.x)
}

// ------------------------------------------------------------------------------------------ a CPU
//
// One pass through memory deals the triplets into buckets of neighbouring rows. Each bucket is then
// sorted in a core's cache. Both steps count and do not compare, so no branch depends on the order.

// The widths of an item's fields, from the top: its row within the bucket, its column and its triplet.
struct Bits { row: i32, column: i32, triplet: i32 }

// What a pass sorts by: some bits of an item's excess over `least`.
struct Digit { least: u64, shift: i32, mask: u32 }

const DIGIT_BITS = 11

// Some processors hold a load back until they know where all earlier stores go. So a loop whose stores
// go where its loads say takes several items at once.
const BATCH = 8

func low_bits(value: u64, count: i32) { return value & ((u64(1) << u64(count)) - 1) }
func key_of(item: u64, bits: Bits) { return item >> u64(bits.triplet) }
func triplet_of(item: u64, bits: Bits) { return i32(low_bits(item, bits.triplet)) }
func column_of(item: u64, bits: Bits) { return i32(low_bits(key_of(item, bits), bits.column)) }
func digit_of(item: u64, digit: Digit) { return u32((item - digit.least) >> u64(digit.shift)) & digit.mask }
func bucket_digit(bits: Bits) { return Digit(0, bits.row + bits.column, 0xffffffff) }

// This thread's part of so many things.
func share_of(count: i32, threads: i32) {
    return i32(i64(count) * i64(tid()) / i64(threads)), i32(i64(count) * i64(tid() + 1) / i64(threads))
}

func in_batches(step, first: i32, end: i32, *arguments) {
    let rest = end - (end - first) % BATCH
    for i in range(first, rest, BATCH) { step(BATCH, i, *arguments) }
    for i in rest..end { step(1, i, *arguments) }
}

// The n items from i on, and their places, which each takes from the cursor of its digit.
func take_places(n, i: i32, source: u64[], digit: Digit, cursors: i32[]) {
    var items: vec<n, u64>
    var places: vec<n, u32>
    static for k in 0..n { items[k] = source[u32(i + k)] }
    static for k in 0..n {
        places[k] = u32(cursors[digit_of(items[k], digit)])
        cursors[digit_of(items[k], digit)] = i32(places[k] + 1)
    }
    return items, places
}

// One more bucket takes the triplets that are left out.
kernel list_keys(rows: i32[], columns: i32[], pruned_values, count: i32[], shape: vec2i, bits: Bits,
                 buckets: i32, keys: u64[]) {
    let row = row_of(tid(), rows, columns, pruned_values, count, shape)
    let key = (u64(u32(row)) << u64(bits.column)) | u64(u32(columns[tid()]))
    keys[tid()] = where(row < shape.x, key, u64(buckets) << u64(bits.row + bits.column))
}

// Each thread has a row of `cursors`.
kernel count_buckets(keys: u64[], bits: Bits, cursors: i32[,]) options(simd=false) {
    in_batches(take_places, *share_of(len(keys), len(cursors)), keys, bucket_digit(bits), cursors[tid()])
}

kernel start_buckets(cursors: i32[,], starts: i32[]) options(simd=false) {
    var place = 0
    for bucket in 0..len(starts) {
        starts[bucket] = place
        for thread in 0..len(cursors) {
            cursors[thread, bucket], place = place, place + cursors[thread, bucket]
        }
    }
}

func deal(n, i: i32, source: u64[], bits: Bits, cursors: i32[], items: u64[]) {
    let keys, places = take_places(n, i, source, bucket_digit(bits), cursors)
    static for k in 0..n {
        items[places[k]] = (low_bits(keys[k], bits.row + bits.column) << u64(bits.triplet)) | u64(u32(i + k))
    }
}

kernel fill_buckets(keys: u64[], bits: Bits, cursors: i32[,], items: u64[]) options(simd=false) {
    in_batches(deal, *share_of(len(keys), len(cursors)), keys, bits, cursors[tid()], items)
}

func move(n, i: i32, source: u64[], digit: Digit, cursors: i32[], sorted: u64[]) {
    let items, places = take_places(n, i, source, digit, cursors)
    static for k in 0..n { sorted[places[k]] = items[k] }
}

// Keeps the order of items with equal digits.
func sort_by_digit(source: u64[], from: i32, size: i32, digit: Digit, sorted: u64[], to: i32) {
    var cursors: i32[1 << DIGIT_BITS]
    in_batches(take_places, from, from + size, source, digit, cursors)
    var place = to
    for i in 0..i32(digit.mask) + 1 { cursors[u32(i)], place = place, place + cursors[u32(i)] }
    in_batches(move, from, from + size, source, digit, cursors, sorted)
}

// The least column of those items, and the bits that the others' excess takes. It is -1 if they are in order.
func survey(items: u64[], first: i32, end: i32, bits: Bits) {
    var least = 0x7fffffff
    var most = 0
    var last = u64(0)
    var is_sorted = true
    for i in first..end {
        let item = items[u32(i)]
        least = min(least, column_of(item, bits))
        most = max(most, column_of(item, bits))
        is_sorted &= item >= last
        last = item
    }
    var width = 0
    while not is_sorted and (most - least) >> width != 0 { width += 1 }
    return least, where(is_sorted, -1, width)
}

// Equal keys form a run, which becomes one block. Its last item is kept, with its place in the order
// for its triplet, and the runs of a bucket come to lie at its start.
func list_runs(sorted: u64[], from: i32, first: i32, end: i32, first_row: i32, bits: Bits, items: u64[],
               order: i32[], counts: i32[]) {
    var run = first - 1
    var in_row = 0
    var last = ~u64(0)
    for i in range(first, end, BATCH) {
        var batch: vec<BATCH, u64> // past the end, it repeats the last item
        static for k in 0..BATCH { batch[k] = sorted[u32(from - first + i + min(k, end - 1 - i))] }
        static for k in 0..BATCH {
            let place = u32(i + min(k, end - 1 - i))
            let key = key_of(batch[k], bits)
            let row = key >> u64(bits.column)
            run += i32(key != last)
            in_row = in_row * i32(row == last >> u64(bits.column)) + i32(key != last)
            last = key
            order[place] = triplet_of(batch[k], bits)
            items[u32(run)] = (key << u64(bits.triplet)) | u64(place)
            counts[u32(first_row) + u32(row)] = in_row
        }
    }
}

// A thread's buckets all use one part of `spare`, which so stays in the cache.
kernel sort_buckets(starts: i32[], threads: i32, bits: Bits, items: u64[], spare: u64[], order: i32[],
                    counts: i32[]) options(simd=false) {
    let first_bucket, end_bucket = share_of(len(starts) - 1, threads)
    let room = starts[first_bucket]
    for bucket in first_bucket..end_bucket {
        let first, end = starts[bucket], starts[bucket + 1]
        let least_column, column_bits = survey(items, first, end, bits)
        let least = u64(least_column) << u64(bits.triplet)
        var is_in_spare = false
        for field in 0..where(column_bits < 0, 0, 2) {
            var shift = bits.triplet + field * bits.column
            var left = where(field == 0, column_bits, bits.row)
            while left > 0 {
                let width = left / ((left + DIGIT_BITS - 1) / DIGIT_BITS)
                let digit = Digit(least, shift, u32((1 << width) - 1))
                if is_in_spare {
                    sort_by_digit(spare, room, end - first, digit, items, first)
                } else {
                    sort_by_digit(items, first, end - first, digit, spare, room)
                }
                is_in_spare = not is_in_spare
                shift += width
                left -= width
            }
        }
        if is_in_spare {
            list_runs(spare, room, first, end, bucket << bits.row, bits, items, order, counts)
        } else {
            list_runs(items, first, first, end, bucket << bits.row, bits, items, order, counts)
        }
    }
    let first, end = share_of(len(items) - starts[-1], threads)
    for i in starts[-1] + first..starts[-1] + end { order[u32(i)] = triplet_of(items[u32(i)], bits) }
}

kernel place_rows(starts: i32[], bits: Bits, runs: u64[], first_runs: i32[], pattern: P,
                  ends: i32[]) options(check_bounds=true, simd=false) {
    let row = tid()
    let bucket = row >> bits.row
    let first_run = first_runs[row]
    let from = starts[bucket] + (first_run - first_runs[bucket << bits.row])
    let first_slot, end_slot = _slots_of(pattern, row)
    for place in 0..first_runs[row + 1] - first_run {
        let run = runs[u32(from + place)]
        ends[u32(first_run + place)] = triplet_of(run, bits) + 1
        if place < end_slot - first_slot { pattern.columns[first_slot + place] = column_of(run, bits) }
    }
}

// ------------------------------------------------------------------------------------------ a GPU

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

// ---------------------------------------------------------------------------------------- the map

kernel list_slots(order: i32[], ends: i32[], pattern: P, slots: i32[]) options(check_bounds=true) {
    let slot = tid()
    if slot < pattern.offsets[pattern.row_count] {
        for i in (ends[slot - 1] if slot > 0 else 0)..ends[slot] { slots[order[i]] = slot }
    }
}
