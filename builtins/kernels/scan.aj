// Prefix sums, and run-length encoding, which is a prefix sum of where runs begin.
//
// Each thread takes a share of neighbours. One launch puts the shares' totals in a tree, and the
// last starts each share from the totals before it. No result depends on the order of threads.

func parts_of(count: i32, size: i32) { return i32((u32(count) + u32(size - 1)) / u32(size)) }

// Where it starts, and how long it is.
func share_of(values, thread: i32, share: i32) {
    let first = thread * share
    return (first, min(share, len(values) - first))
}

// ------------------------------------------------------------------------------ the tree of totals
//
// Its levels lie end to end in one array. One of more than FAN totals is cut into groups of FAN,
// whose totals are the next level. The top level is short enough for each thread to add up.

const FAN = 256
const MOST_LOWER_LEVELS = 3

// So many totals are loaded at once, so that a GPU waits for them only once.
func batch_of(W) { static if W is vec<_, _> { return 8 } else { return 32 } }

// Groups interleave, so that their threads read adjacent cells.
func place_of(i: i32, count: i32) {
    return where(count > FAN, i % FAN * parts_of(count, FAN) + i / FAN, i)
}

// Turns the `count` totals from `level` on into exclusive sums within their groups.
kernel scan_groups(tree: W[], level: i32, count: i32) options(simd=false) {
    const BATCH = batch_of(W)
    let group = tid()
    let groups = parts_of(count, FAN)
    var total = W()
    for first in range(0, FAN, BATCH) {
        let cell = level + first * groups + group
        var loaded: W[BATCH]
        static for k in 0..BATCH {
            if group * FAN + first + k < count { loaded[k] = tree[u32(cell + k * groups)] }
        }
        static for k in 0..BATCH {
            tree[u32(cell + k * groups)] = total
            total += loaded[k]
        }
    }
    tree[level + FAN * groups + place_of(group, groups)] = total
}

// The sum of the totals before number `i`, once each lower level has been scanned.
func total_before(tree: W[], i: i32, count: i32) {
    const BATCH = batch_of(W)
    var total = W()
    var level = 0
    static for lower in 0..MOST_LOWER_LEVELS {
        if count > FAN {
            total += tree[level + place_of(i, count)]
            i, count = i / FAN, parts_of(count, FAN)
            level += FAN * count
        }
    }
    for batch in 0..i / BATCH {
        static for k in 0..BATCH { total += tree[u32(level + batch * BATCH + k)] }
    }
    for k in 0..i % BATCH { total += tree[u32(level + i / BATCH * BATCH + k)] }
    return total
}

// ------------------------------------------------------------------------------------ prefix sums
//
// W is as wide as the elements or wider. Where it can, a scan takes scalars in blocks: vectors,
// which need few instructions to load and store.

func total_of(element, W) { return W(element) }

func total_of(block: vec<N, T>, W) where W is Scalar {
    var total = W(block[0])
    static for k in 1..N { total += W(block[k]) }
    return total
}

func advance(inout total: W, element: T, inclusive: bool) {
    let before = total
    total += W(element)
    return T(where(inclusive, total, before))
}

func advance(inout total: W, block: vec<N, T>, inclusive: bool) where W: Scalar {
    static for k in 0..N { block[k] = advance(total, block[k], inclusive) }
    return block
}

func scan_part(values, first: i32, count: i32, inout total, inclusive: bool, sums) {
    for k in 0..count { sums[u32(first + k)] = advance(total, values[u32(first + k)], inclusive) }
}

kernel total_shares(values: B[], share: i32, threads: i32, tree: W[]) options(simd=false) {
    let thread = tid()
    let first, count = share_of(values, thread, share)
    var total = W()
    for k in 0..count { total += total_of(values[u32(first + k)], W) }
    tree[place_of(thread, threads)] = total
}

// The rest is what follows the last whole block. The sums may be the values.
kernel scan_shares(values: B[], rest: T[], share: i32, threads: i32, tree: W[], inclusive: bool,
                   sums: B[], rest_sums: T[]) options(simd=false) {
    let thread = tid()
    let first, count = share_of(values, thread, share)
    var total = total_before(tree, thread, threads)
    // Two loops, so that neither has a choice to make at each element.
    if inclusive {
        scan_part(values, first, count, total, true, sums)
    } else {
        scan_part(values, first, count, total, false, sums)
    }
    static if B != T {
        if thread == threads - 1 { scan_part(rest, 0, len(rest), total, inclusive, rest_sums) }
    }
}

// ---------------------------------------------------------------------------- run-length encoding
//
// The first value of a run is its head. A word of marks has a bit for each of 32 values, which is
// set at the heads, and a share is so many words.

const WORD = 32

// How many there are in a stretch of values, and the index of the last.
struct Heads { count: i32, last: i32 }

func add(a: Heads, b: Heads) { return Heads(a.count + b.count, max(a.last, b.last)) }

func count_ones(bits: u32) {
    let pairs = bits - ((bits >> 1) & 0x5555_5555)
    let nibbles = (pairs & 0x3333_3333) + ((pairs >> 2) & 0x3333_3333)
    let bytes = (nibbles + (nibbles >> 4)) & 0x0f0f_0f0f
    return i32((bytes * 0x0101_0101) >> 24)
}

func highest_bit(bits: u32) { return i32(cast(f64(bits), u64) >> 52) - 1023 }

func differs(values, i: i32) { return u32(values[u32(i)] != values[u32(i - 1)]) }

func mark_word(values, first: i32) {
    let left = len(values) - first
    var bits = u32(first == 0 or differs(values, first))
    if left >= WORD {
        static for k in 1..WORD { bits |= differs(values, first + k) << k }
    } else {
        for k in 0..left - 1 { bits |= differs(values, first + k + 1) << u32(k + 1) }
    }
    return bits
}

kernel mark_heads(values: T[], share: i32, threads: i32, marks: u32[],
                  tree: Heads[]) options(simd=false) {
    let thread = tid()
    var heads = Heads()
    let first_word, words = share_of(marks, thread, share)
    for w in 0..words {
        let word = first_word + w
        let first = word * WORD
        let bits = mark_word(values, first)
        marks[u32(word)] = bits
        if bits != 0 { heads += Heads(count_ones(bits), first + highest_bit(bits)) }
    }
    tree[place_of(thread, threads)] = heads
}

// Each head ends the run before it.
kernel place_runs(values: T[], share: i32, threads: i32, marks: u32[], tree: Heads[],
                  run_values: T[], run_lengths: i32[], run_count: i32[]) options(simd=false) {
    let thread = tid()
    var heads = total_before(tree, thread, threads)
    let first_word, words = share_of(marks, thread, share)
    for w in 0..words {
        let word = first_word + w
        var bits = marks[u32(word)]
        for each in 0..count_ones(bits) {
            let head = word * WORD + highest_bit(bits & -bits)
            bits &= bits - 1
            run_values[u32(heads.count)] = values[u32(head)]
            if head > 0 { run_lengths[u32(heads.count - 1)] = head - heads.last }
            heads = Heads(heads.count + 1, head)
        }
    }
    if thread == threads - 1 {
        run_lengths[heads.count - 1] = len(values) - heads.last
        run_count[0] = heads.count
    }
}
