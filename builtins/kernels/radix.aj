// A pass of a stable radix sort, which orders items (see sort.aj) by one digit of their words. It
// cuts them into tiles, counts each tile's digits, sums the counts, and scatters. No result depends
// on the order of threads.

func digit_of(item: u64, shift: u32, mask: u32) { return (u32(item) >> shift) & mask }

// `counts` starts as zeros.
func count_digits(items: u64[], first: i32, size: i32, shift: u32, mask: u32, counts) {
    for k in 0..min(size, len(items) - first) {
        let digit = digit_of(items[u32(first + k)], shift, mask)
        counts[digit] = counts[digit] + 1
    }
}

// `next` starts as the place of the first item with each digit.
func scatter(items: u64[], first: i32, size: i32, shift: u32, mask: u32, next, sorted: u64[]) {
    for k in 0..min(size, len(items) - first) {
        let item = items[u32(first + k)]
        let digit = digit_of(item, shift, mask)
        let place = next[digit]
        next[digit] = place + 1
        sorted[u32(place)] = item
    }
}

// -------------------------------------------------------------- on the CPU: a thread for each tile

kernel count_by_tile(items: u64[], tile_size: i32, shift: u32, mask: u32,
                     counts: i32[,]) options(simd=false) {
    let tile = tid()
    for digit in 0..counts.shape[1] { counts[tile, digit] = 0 }
    count_digits(items, tile * tile_size, tile_size, shift, mask, counts[tile])
}

// Turns each count into the sum of the earlier tiles' counts.
kernel sum_tiles(counts: i32[,], totals: i32[]) {
    let digit = tid()
    var total = 0
    for tile in 0..len(counts) {
        let count = counts[tile, digit]
        counts[tile, digit] = total
        total += count
    }
    totals[digit] = total
}

// `next` starts as sum_tiles() leaves the counts.
kernel scatter_by_tile(items: u64[], tile_size: i32, shift: u32, mask: u32, totals: i32[],
                       next: i32[,], sorted: u64[]) options(simd=false) {
    let tile = tid()
    var start = 0
    for digit in 0..len(totals) {
        next[tile, digit] = next[tile, digit] + start
        start += totals[digit]
    }
    scatter(items, tile * tile_size, tile_size, shift, mask, next[tile], sorted)
}

// ----------------------------------------------------------------- on a GPU: a block for each tile
//
// Each tile is first sorted by itself. Its items with one digit are then a part, which moves as a
// whole, so that neighbouring threads write to neighbouring places.

const DIGITS = 256
const WARP = 32
const ROWS = 8 // items for each of a block's threads
const TILE = ROWS * DIGITS

// A part is its start in the tile, and its length. Each group of `tiles` tiles also has their sums.
func note_part(parts: vec2i[,], tiles: i32, group_sums: vec2i[,], tile: i32, digit: i32,
               part: vec2i) {
    parts[tile, digit] = part
    group_sums[tile / tiles, digit] += part
}

// Sorts the items of a block of 256 threads, which must all call it. They lie in the order of their
// warps, then their rows, then their lanes. Thread number d gets the part for digit d.
native func sort_in_block(inout items: vec<ROWS, u64>, shift: u32, mask: u32, inout part: vec2i) """
    const int BITS = 8, DIGITS = 1 << BITS, ROWS = 8, WARP = 32, WARPS = DIGITS / WARP;
    const unsigned ALL_LANES = 0xffffffff;
    __shared__ int of_warp[WARPS][DIGITS]; /* each digit's count, and later its place */
    __shared__ int warp_totals[WARPS];
    __shared__ unsigned long long sorted[ROWS * DIGITS];
    const int thread = threadIdx.x, warp = thread / WARP, lane = thread % WARP;

    for (int w = 0; w < WARPS; w++)
        of_warp[w][thread] = 0;
    __syncthreads();

    /* An item's rank is the number of earlier ones in its warp that have its digit. */
    int digits[ROWS], ranks[ROWS];
#pragma unroll
    for (int row = 0; row < ROWS; row++) {
        int digit = digits[row] = (unsigned)items[row] >> shift & mask;
        unsigned peers = ALL_LANES;
#pragma unroll
        for (int bit = 0; bit < BITS; bit++) {
            bool set = digit >> bit & 1;
            unsigned votes = __ballot_sync(ALL_LANES, set);
            peers &= set ? votes : ~votes;
        }
        int earlier_peers = __popc(peers & ((1u << lane) - 1));
        ranks[row] = of_warp[warp][digit] + earlier_peers;
        __syncwarp();
        if (earlier_peers == 0)
            of_warp[warp][digit] = ranks[row] + __popc(peers);
        __syncwarp();
    }
    __syncthreads();

    /* Each thread now stands for a digit, whose part starts after those of the lower digits. */
    int length = 0;
    for (int w = 0; w < WARPS; w++)
        length += of_warp[w][thread];
    int end = length;
    for (int distance = 1; distance < WARP; distance *= 2) {
        int lower = __shfl_up_sync(ALL_LANES, end, distance);
        end += lane >= distance ? lower : 0;
    }
    if (lane == WARP - 1)
        warp_totals[warp] = end;
    __syncthreads();
    int place = end - length;
    for (int w = 0; w < WARPS; w++)
        place += w < warp ? warp_totals[w] : 0;
    part[0] = place;
    part[1] = length;
    for (int w = 0; w < WARPS; w++) {
        int count = of_warp[w][thread];
        of_warp[w][thread] = place;
        place += count;
    }
    __syncthreads();

#pragma unroll
    for (int row = 0; row < ROWS; row++)
        sorted[of_warp[warp][digits[row]] + ranks[row]] = items[row];
    __syncthreads();
#pragma unroll
    for (int row = 0; row < ROWS; row++)
        items[row] = sorted[(warp * ROWS + row) * WARP + lane];
"""

// Takes DIGITS threads for each tile. The last tile is filled up with items that stay at its end.
// They lengthen its last part, which no other follows.
kernel sort_tiles_in_blocks(items: u64[], shift: u32, mask: u32, tiles: i32, parts: vec2i[,],
                            group_sums: vec2i[,], sorted: u64[]) options(block_dim=256) {
    let thread = tid()
    let first = thread / WARP * ROWS * WARP + thread % WARP
    let last = len(items) - 1
    var own: vec<ROWS, u64>
    static for row in 0..ROWS {
        let i = first + row * WARP
        own[row] = where(i <= last, items[min(i, last)], ~u64(0))
    }
    var part: vec2i
    sort_in_block(own, shift, mask, part)
    static for row in 0..ROWS {
        if first + row * WARP <= last { sorted[first + row * WARP] = own[row] }
    }
    note_part(parts, tiles, group_sums, thread / DIGITS, thread % DIGITS, part)
}

// The same with a thread for each tile, for tests that run where there are no blocks.
kernel sort_tiles_alone(items: u64[], shift: u32, mask: u32, tiles: i32, parts: vec2i[,],
                        group_sums: vec2i[,], sorted: u64[]) options(simd=false) {
    let tile = tid()
    var next: i32[DIGITS]
    count_digits(items, tile * TILE, TILE, shift, mask, next)
    var start = 0
    for digit in 0..DIGITS {
        let length = next[digit]
        note_part(parts, tiles, group_sums, tile, digit, vec2i(start, length))
        next[digit] = tile * TILE + start
        start += length
    }
    scatter(items, tile * TILE, TILE, shift, mask, next, sorted)
}

// So many rows are loaded at once, so that a GPU waits for them only once.
const BATCH = 16

// With zeros for the rows that are missing.
func load_batch(rows: vec2i[,], first: i32, digit: i32) {
    var batch: mat<BATCH, 2, i32>
    static for k in 0..BATCH {
        if first + k < len(rows) { batch[k] = rows[u32(first + k), digit] }
    }
    return batch
}

// Turns each part's start into what must be added to an index in its tile. The part goes after all
// the items with lower digits, whose number is the sum of its digit's starts, and after its digit's
// parts in earlier tiles. `tiles` is a multiple of BATCH.
kernel place_parts(parts: vec2i[,], tiles: i32, group_sums: vec2i[,]) options(simd=false) {
    let group, digit = tid()
    var place = 0
    for first in range(0, len(group_sums), BATCH) {
        let sums = load_batch(group_sums, first, digit)
        static for k in 0..BATCH { place += sums[k, 0] + where(first + k < group, sums[k, 1], 0) }
    }
    for first in range(group * tiles, (group + 1) * tiles, BATCH) {
        let own = load_batch(parts, first, digit)
        static for k in 0..BATCH {
            if first + k < len(parts) { parts[u32(first + k), digit][0] = place - own[k, 0] }
            place += own[k, 1]
        }
    }
}

// Also zeroes the groups' sums for the next pass.
kernel move_parts(items: u64[], shift: u32, mask: u32, parts: vec2i[,], group_sums: vec2i[,],
                  sorted: u64[]) {
    let i = tid()
    let item = items[i]
    sorted[u32(i % TILE + parts[i / TILE, digit_of(item, shift, mask)][0])] = item
    if i / DIGITS < len(group_sums) { group_sums[i / DIGITS, i % DIGITS] = vec2i() }
}
