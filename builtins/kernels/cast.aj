// Conversion between scalar types.

kernel convert(values: T[], converted: U[]) {
    let i = tid()
    converted[i] = U(values[i])
}
