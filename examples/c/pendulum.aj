// Where a pendulum one metre long is, half a second after it is let go at `angle`.
func swing(angle, gravity) {
    const STEPS = 500
    const DT = 0.001
    var speed = 0.0
    for step in 0..STEPS {
        speed -= DT * gravity * sin(angle)
        angle += DT * speed
    }
    return angle
}

func start_angle(i, count) {
    return 0.1 + 1.4 * f32(i) / f32(count)
}

kernel observe(gravity: f32, seen: f32[]) {
    let i = tid()
    seen[i] = swing(start_angle(i, len(seen)), gravity)
}

kernel misfit(gravity: f32[], seen: f32[], loss: f32[]) {
    let i = tid()
    let error = swing(start_angle(i, len(seen)), gravity[0]) - seen[i]
    loss[0] += error * error / f32(len(seen))
}
