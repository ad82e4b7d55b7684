// A stable radix sort, from the lowest digit to the highest.
//
// It moves items: 32 bits of a key (the word) in the low half of a u64, and the key's first index in
// the high half. A longer key takes a round for each word. A pass cuts the items into tiles, counts
// each tile's digits, sums the counts, and scatters. No result depends on the order of threads.

func make_item(word: u32, index: i32) { return u64(word) | (u64(index) << 32) }
func index_of(item: u64) { return i32(item >> 32) }
func digit_of(item: u64, shift: u32, mask: u32) { return i32((u32(item) >> shift) & mask) }

// ------------------------------------------------------------------------------ keys and words

// An unsigned integer that sorts as the key does.
func ordered(key: u32) { return key }
func ordered(key: u64) { return key }
func ordered(key: i32) { return u32(key) ^ 0x8000_0000 }
func ordered(key: i64) { return u64(key) ^ 0x8000_0000_0000_0000 }
func ordered(key: f32) { return ordered_float(key, u32, 0x8000_0000) }
func ordered(key: f64) { return ordered_float(key, u64, 0x8000_0000_0000_0000) }

// The two zeros are equal. So are all NaNs, which come last.
func ordered_float(key, unsigned, sign_bit) {
    let bits = cast(stop_gradient(key), unsigned)
    let size = bits & (sign_bit - 1)
    let place = where(bits < sign_bit, sign_bit + size, sign_bit - size)
    return where(size > cast(typeof(key)(inf), unsigned), ~unsigned(0), place)
}

// Keys outside every segment count as equal, so they stay in order. `spans` may be empty.
func word_of(keys, index: i32, shift: u32, spans: vec2i[]) {
    var word = u32(u64(ordered(keys[index])) >> u64(shift))
    if len(spans) > 0 and spans[index][0] == 0 { word = 0 }
    return word
}

kernel first_words(keys: K[], shift: u32, spans: vec2i[], items: u64[]) {
    let i = tid()
    items[i] = make_item(word_of(keys, i, shift, spans), i)
}

kernel next_words(keys: K[], shift: u32, spans: vec2i[], items: u64[]) {
    let i = tid()
    let index = index_of(items[i])
    items[i] = make_item(word_of(keys, index, shift, spans), index)
}

// For keys of i32 or u32, which their words hold whole.
kernel take_keys(items: u64[], sorted: K[]) {
    let i = tid()
    sorted[i] = K(u32(items[i]) ^ ordered(K(0)))
}

kernel take_order(items: u64[], order: i32[]) {
    let i = tid()
    order[i] = index_of(items[i])
}

kernel take_values(items: u64[], values: T[], sorted: T[]) options(simd=false) {
    let i = tid()
    sorted[i] = values[index_of(items[i])]
}

// ------------------------------------------------------------------------------------ segments

// Once scanned, a mark says how many segments hold its key, and how many edges lie before it.
kernel mark_segments(starts: i32[], ends: i32[], marks: vec2i[]) {
    let segment = tid()
    let start = starts[segment]
    let end = ends[segment]
    let fits = start >= 0 and end <= len(marks)
    assert fits or start >= end, "a segment to sort reaches outside the keys"
    if fits and start < end {
        marks[start] += vec2i(1, 1)
        if end < len(marks) { marks[end] += vec2i(-1, 1) }
    }
}

kernel check_segments(spans: vec2i[]) {
    assert spans[tid()][0] <= 1, "two segments to sort overlap"
}

// ------------------------------------------------------------------------------ summing counts

// So many rows of counts are loaded at once, so that a GPU waits for them only once.
const BATCH = 8

// Sums each digit's counts down a group of tiles, whose number is a multiple of BATCH.
kernel sum_tiles(counts: i32[,], tiles: i32, before: i32[,], in_group: i32[,], totals: i32[]) {
    let group, digit = tid()
    var total = 0
    for batch in 0..tiles / BATCH {
        let first = group * tiles + batch * BATCH
        var loaded: vec<BATCH, i32>
        static for k in 0..BATCH { loaded[k] = counts[first + k, digit] }
        static for k in 0..BATCH {
            before[first + k, digit] = total
            total += loaded[k]
        }
    }
    in_group[group, digit] = total
    totals[digit] += total
}

// ------------------------------------------------------- a pass on the CPU: a thread for each tile

kernel count_by_tile(items: u64[], tile_size: i32, shift: u32, mask: u32,
                     counts: i32[,]) options(simd=false) {
    let tile = tid()
    let own = items[tile * tile_size:]
    for digit in 0..counts.shape[1] { counts[tile, digit] = 0 }
    for k in 0..tile_size {
        if k >= len(own) { continue }
        let digit = u32(digit_of(own[k], shift, mask))
        counts[tile, digit] = counts[tile, digit] + 1
    }
}

// All the tiles are one group. `next` starts as sum_tiles() leaves `before`.
kernel scatter_by_tile(items: u64[], tile_size: i32, shift: u32, mask: u32, in_group: i32[,],
                       next: i32[,], sorted: u64[]) options(simd=false) {
    let tile = tid()
    let own = items[tile * tile_size:]
    var start = 0
    for digit in 0..next.shape[1] {
        next[tile, digit] = next[tile, digit] + start
        start += in_group[0, digit]
    }
    for k in 0..tile_size {
        if k >= len(own) { continue }
        let item = own[k]
        let digit = u32(digit_of(item, shift, mask))
        let place = next[tile, digit]
        next[tile, digit] = place + 1
        sorted[u32(place)] = item
    }
}

// --------------------------------------------------------- a pass on a GPU: a thread for each item
//
// An item must know how many before it in its tile have its digit. For each row of 32 items, a
// plane is a u32 with one bit of each one's digit. So eight planes compare a digit with a whole row.
// These launches cover whole tiles.

const TILE = 512
const DIGITS = 256

// `counts` starts as zeros. Each thread also makes one byte of its row's planes.
kernel count_by_item(items: u64[], shift: u32, mask: u32, counts: i32[,], planes: u8[],
                     totals: i32[]) {
    let i = tid()
    let last = len(items) - 1
    let plane = (i >> 2) & 7
    let first = (i & ~31) + (i & 3) * 8
    var bits = 0
    static for k in 0..8 {
        let digit = digit_of(items[min(first + k, last)], shift, mask)
        bits |= ((digit >> plane) & 1) << k
    }
    planes[i] = u8(bits)
    if i <= last { counts[i / TILE, digit_of(items[i], shift, mask)] += 1 }
    if i < DIGITS { totals[i] = 0 }
}

// Where a group's items with a digit begin: after all lower digits, and the earlier groups.
kernel start_groups(in_group: i32[,], totals: i32[], starts: i32[,]) {
    const WIDE_BATCH = 32
    let group, digit = tid()
    var start = 0
    for first in range(0, digit, WIDE_BATCH) {
        static for k in 0..WIDE_BATCH { start += where(first + k < digit, totals[first + k], 0) }
    }
    for first in range(0, group, BATCH) {
        static for k in 0..BATCH {
            start += where(first + k < group, in_group[min(first + k, group), digit], 0)
        }
    }
    starts[group, digit] = start
}

// A bit for each item of the row that has this digit.
func find_digit(planes: vec4ui[], row: i32, digit: i32) {
    var equal = ~u32(0)
    static for half in 0..2 {
        let four = planes[2 * row + half]
        static for k in 0..4 { equal &= four[k] ^ u32(((digit >> (4 * half + k)) & 1) - 1) }
    }
    return equal
}

// Also zeroes `counts` for the next pass.
kernel scatter_by_item(items: u64[], shift: u32, mask: u32, planes: vec4ui[], tiles: i32,
                       starts: i32[,], before: i32[,], counts: i32[,], sorted: u64[]) {
    let i = tid()
    let tile = i / TILE
    if i < len(items) {
        let item = items[i]
        let digit = digit_of(item, shift, mask)
        let row = i >> 5
        let earlier_in_row = (u32(1) << u32(i & 31)) - 1
        var place = starts[tile / tiles, digit] + before[tile, digit]
        place += _count_ones(find_digit(planes, row, digit) & earlier_in_row)
        for earlier in tile * (TILE / 32)..row {
            place += _count_ones(find_digit(planes, earlier, digit))
        }
        sorted[place] = item
    }
    if i % TILE < DIGITS { counts[tile, i % TILE] = 0 }
}
