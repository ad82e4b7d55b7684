// What comes before and after the passes of a sort, which radix.aj has.
//
// A sort moves items: 32 bits of a key (the word) in the low half of a u64, and the key's first
// index in the high half. A longer key takes a round for each word.

func make_item(word: u32, index: i32) { return u64(word) | (u64(index) << 32) }
func index_of(item: u64) { return i32(item >> 32) }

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
func key_of(item: u64, K) { return K(u32(item) ^ ordered(K(0))) }

kernel take_keys(items: u64[], sorted: K[]) {
    let i = tid()
    sorted[i] = key_of(items[i], K)
}

kernel take_order(items: u64[], order: i32[]) {
    let i = tid()
    order[i] = index_of(items[i])
}

kernel take_values(items: u64[], values: T[], sorted: T[]) options(simd=false) {
    let i = tid()
    sorted[i] = values[index_of(items[i])]
}

// Where keys and values are both of i32 or u32, an item holds the value in the place of the index.

kernel join_pairs(keys: K[], values: V[], items: u64[]) {
    let i = tid()
    items[i] = make_item(ordered(keys[i]), i32(values[i]))
}

kernel split_pairs(items: u64[], keys: K[], values: V[]) {
    let i = tid()
    keys[i] = key_of(items[i], K)
    values[i] = V(index_of(items[i]))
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
