// Equal values, one thread's update and a cell from a table all keep their threads.
// expect 0: loop
kernel f(x: f32[], flag: i32[], to: i32[], y: f32[], z: f32[]) {
    let i = tid()
    if flag[0] == 0 and x[i] > 0 { flag[0] = 1 }
    z[to[i]] = z[to[i]] * 2
    if i != 0 { return }
    y[0] = y[0] * 2
}
