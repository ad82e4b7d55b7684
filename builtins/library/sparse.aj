// Sparse matrices

// The row that holds slot `block_index` of a matrix in block sparse rows, or -1 if none does.
func bsr_row_index(offsets: i32[], row_count: i32, block_index: i32) -> i32 {
    if block_index < 0 or block_index >= offsets[row_count] { return -1 }
    return lower_bound(offsets, 0, row_count + 1, block_index + 1) - 1
}

// The same for padded rows, whose spare slots are in no row. Empty `row_counts` mean compact rows.
func bsr_row_index(offsets: i32[], row_count: i32, block_index: i32, row_counts: i32[]) -> i32 {
    let row = bsr_row_index(offsets, row_count, block_index)
    return row if row >= 0 and block_index < _row_end(offsets, row_counts, row) else -1
}

// The slot of the block at `row` and `col`, or -1 if the matrix does not store it.
func bsr_block_index(row: i32, col: i32, bsr_offsets: i32[], bsr_columns: i32[]) -> i32 {
    if row < 0 { return -1 }
    return _find_column(bsr_columns, bsr_offsets[row], bsr_offsets[row + 1], col)
}

// The same for padded rows.
func bsr_block_index(row: i32, col: i32, bsr_offsets: i32[], bsr_columns: i32[], bsr_row_counts: i32[]) -> i32 {
    if row < 0 { return -1 }
    let end = _row_end(bsr_offsets, bsr_row_counts, row)
    return _find_column(bsr_columns, bsr_offsets[row], end, col)
}

func _row_end(offsets: i32[], row_counts: i32[], row: i32) -> i32 {
    return offsets[row] + row_counts[row] if len(row_counts) > 0 else offsets[row + 1]
}

func _find_column(columns: i32[], first: i32, end: i32, column: i32) -> i32 {
    if first >= end { return -1 }
    let slot = lower_bound(columns, first, end, column)
    return where(columns[slot] == column, slot, -1)
}

// Where a matrix has blocks. The library's own kernels take it as a parameter of type P.
struct _Pattern { offsets: i32[], row_counts: i32[], columns: i32[], row_count: i32, column_count: i32 }

func _slots_of(pattern: _Pattern, row: i32) {
    return pattern.offsets[row], _row_end(pattern.offsets, pattern.row_counts, row)
}

func _row_of(pattern: _Pattern, slot: i32) -> i32 {
    return bsr_row_index(pattern.offsets, pattern.row_count, slot, pattern.row_counts)
}

func _slot_of(pattern: _Pattern, row: i32, column: i32) -> i32 {
    if row >= pattern.row_count { return -1 }
    return bsr_block_index(row, column, pattern.offsets, pattern.columns, pattern.row_counts)
}

// What sums of this type's numbers are computed in.
func _working(x: T) {
    static if T is f16 or T is bf16 { return f32(x) } else { return x }
}
