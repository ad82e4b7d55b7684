// Searching

// The index of the first element that is not less than `value`, in an array sorted upwards or in
// its part [arr_begin, arr_end). If all are less, it is the last index.
func lower_bound(arr: T[], value: T) -> i32 where T: Scalar {
    return lower_bound(arr, 0, len(arr), value)
}

func lower_bound(arr: T[], arr_begin: i32, arr_end: i32, value: T) -> i32 where T: Scalar {
    var low = arr_begin
    var high = arr_end - 1
    while low < high {
        let middle = low + ((high - low) >> 1)
        let beyond = arr[middle] < value
        low = where(beyond, middle + 1, low)
        high = where(beyond, high, middle)
    }
    return low
}

// The row of a launch's directory that starts with `id`, or -1. The rows are in order of id.
func _row_of_id(directory: u64[,], id: u64) -> i32 {
    if len(directory) == 0 { return -1 }
    let row = lower_bound(directory[:, 0], id)
    return where(directory[row, 0] == id, row, -1)
}
