// The workloads in plain CUDA, as a limit to measure against: no bounds checks, and derivatives
// worked out on paper. The functions are those that by_hand.c describes.
#include "by_hand.h"

constexpr int BLOCK = 256;
constexpr int WARP = 32;
constexpr int RESIDENT_BLOCKS = 1024; // enough to fill a GPU, and few enough to keep atomics rare

#define EACH(i, n) \
    for (long i = blockIdx.x * (long)BLOCK + threadIdx.x; i < (n); i += gridDim.x * (long)BLOCK)

// Defines the exported function, which launches the kernel of the same parameters and waits.
#define KERNEL(name, blocks, parameters, arguments)        \
    __global__ void name##_kernel parameters;              \
    extern "C" void name parameters                        \
    {                                                      \
        name##_kernel<<<blocks, BLOCK>>> arguments;        \
        cudaDeviceSynchronize();                           \
    }                                                      \
    __global__ void name##_kernel parameters

static unsigned blocks_for(long threads)
{
    return (threads + BLOCK - 1) / BLOCK;
}

extern "C" void *buffer_create(size_t bytes)
{
    void *buffer = nullptr;
    cudaMalloc(&buffer, bytes);
    return buffer;
}

extern "C" void buffer_release(void *buffer)
{
    cudaFree(buffer);
}

extern "C" void buffer_copy(void *to, const void *from, size_t bytes)
{
    cudaMemcpy(to, from, bytes, cudaMemcpyDefault);
    cudaDeviceSynchronize();
}

// Adds the block's values to `total` with one atomic. Every thread of the block must call it.
FORMULA void add_over_block(float *total, float value)
{
    __shared__ float sums[BLOCK / WARP];
    for (int offset = WARP / 2; offset; offset /= 2)
        value += __shfl_down_sync(~0u, value, offset);
    __syncthreads();
    if (threadIdx.x % WARP == 0)
        sums[threadIdx.x / WARP] = value;
    __syncthreads();
    if (threadIdx.x == 0) {
        for (int warp = 1; warp < BLOCK / WARP; warp++)
            value += sums[warp];
        atomicAdd(total, value);
    }
}

// Streaming kernels keep several loads in flight for each thread.
constexpr int SPAN = 4;

template <typename Load, typename Store> FORMULA void stream(long n, Load load, Store store)
{
    long first = blockIdx.x * (long)(SPAN * BLOCK) + threadIdx.x;
    decltype(load(0)) held[SPAN];
    for (int k = 0; k < SPAN; k++) {
        if (first + k * BLOCK < n)
            held[k] = load(first + k * BLOCK);
    }
    for (int k = 0; k < SPAN; k++) {
        if (first + k * BLOCK < n)
            store(first + k * BLOCK, held[k]);
    }
}

KERNEL(axpy_forward, blocks_for(n / SPAN + 1),
       (long n, long m, const float *x, const float *y, float a, float *out), (n, m, x, y, a, out))
{
    stream(
        n, [=](long i) { return vector(x[i], y[i], 0); },
        [=](long i, vec3 held) { out[i] = a * held.x + held.y; });
}

KERNEL(axpy_backward, blocks_for(n / SPAN + 1),
       (long n, long m, const float *x, const float *y, float a, float *d_out, float *d_x,
        float *d_y),
       (n, m, x, y, a, d_out, d_x, d_y))
{
    stream(
        n, [=](long i) { return vector(d_x[i], d_y[i], d_out[i]); },
        [=](long i, vec3 held) {
            d_x[i] = held.x + a * held.z;
            d_y[i] = held.y + held.z;
            d_out[i] = 0;
        });
}

KERNEL(activation_forward, blocks_for(n / SPAN + 1), (long n, long m, const float *x, float *out),
       (n, m, x, out))
{
    stream(
        n, [=](long i) { return x[i]; }, [=](long i, float v) { out[i] = activation(v); });
}

KERNEL(activation_backward, blocks_for(n / SPAN + 1),
       (long n, long m, const float *x, float *d_out, float *d_x), (n, m, x, d_out, d_x))
{
    stream(
        n, [=](long i) { return vector(x[i], d_x[i], d_out[i]); },
        [=](long i, vec3 held) {
            d_x[i] = held.y + held.z * activation_slope(held.x);
            d_out[i] = 0;
        });
}

KERNEL(wave_forward, dim3(blocks_for(m / SPAN + 1), n - 2),
       (long n, long m, const float *u, const float *prev, float c, float *out),
       (n, m, u, prev, c, out))
{
    long row = (blockIdx.y + 1) * m + 1;
    stream(
        m - 2, [=](long j) { return stencil(u, row + j, m, c) - prev[row + j]; },
        [=](long j, float value) { out[row + j] = value; });
}

__global__ void wave_backward_kernel(long n, long m, float c, const float *__restrict__ d_out,
                                     float *__restrict__ d_u, float *__restrict__ d_prev)
{
    EACH(j, m)
        wave_gather(n, m, blockIdx.y, j, c, d_out, d_u, d_prev);
}

extern "C" void wave_backward(long n, long m, const float *u, const float *prev, float c,
                              float *d_out, float *d_u, float *d_prev)
{
    wave_backward_kernel<<<dim3(blocks_for(m), n), BLOCK>>>(n, m, c, d_out, d_u, d_prev);
    cudaMemset2D(d_out + m + 1, m * sizeof(float), 0, (m - 2) * sizeof(float), n - 2);
    cudaDeviceSynchronize();
}

KERNEL(nbody_forward, blocks_for(n), (long n, long m, const vec3 *x, int count, vec3 *out),
       (n, m, x, count, out))
{
    EACH(i, n) {
        vec3 own = x[i];
        vec3 sum = {};
#pragma unroll 8
        for (int j = 0; j < count; j++)
            sum = add(sum, attraction(subtract(x[j], own)));
        out[i] = sum;
    }
}

__global__ void nbody_backward_kernel(int n, const vec3 *x, const vec3 *d_out, vec3 *d_x)
{
    EACH(i, n) {
        vec3 own = x[i];
        vec3 seed = d_out[i];
        vec3 sum = d_x[i];
#pragma unroll 8
        for (int j = 0; j < n; j++)
            sum = add(sum, attraction_adjoint(subtract(x[j], own), subtract(d_out[j], seed)));
        d_x[i] = sum;
    }
}

extern "C" void nbody_backward(long n, long m, const vec3 *x, int count, vec3 *d_out, vec3 *d_x)
{
    nbody_backward_kernel<<<blocks_for(n), BLOCK>>>(count, x, d_out, d_x);
    cudaMemset(d_out, 0, n * sizeof(vec3));
    cudaDeviceSynchronize();
}

FORMULA void add_atomically(vec3 *to, vec3 v)
{
    atomicAdd(&to->x, v.x);
    atomicAdd(&to->y, v.y);
    atomicAdd(&to->z, v.z);
}

FORMULA void move_from_a_to_b(vec3 *sums, spring ends, vec3 f)
{
    add_atomically(&sums[ends.a], scale(-1, f));
    add_atomically(&sums[ends.b], f);
}

KERNEL(springs_forward, blocks_for(n),
       (long n, long m, const vec3 *x, const spring *ends, float k, vec3 *out),
       (n, m, x, ends, k, out))
{
    EACH(s, n)
        move_from_a_to_b(out, ends[s], tension(subtract(x[ends[s].a], x[ends[s].b]), k));
}

KERNEL(springs_backward, blocks_for(n),
       (long n, long m, const vec3 *x, const spring *ends, float k, const vec3 *d_out, vec3 *d_x),
       (n, m, x, ends, k, d_out, d_x))
{
    EACH(s, n) {
        spring own = ends[s];
        vec3 pull = subtract(d_out[own.a], d_out[own.b]);
        move_from_a_to_b(d_x, own, tension_adjoint(subtract(x[own.a], x[own.b]), k, pull));
    }
}

KERNEL(elastic_forward, RESIDENT_BLOCKS,
       (long n, long m, const float *strain, float mu, float lam, float *out),
       (n, m, strain, mu, lam, out))
{
    float sum = 0;
    EACH(i, n)
        sum += energy(load_matrix(&strain[9 * i], 1), mu, lam);
    add_over_block(out, sum);
}

// Results pass through shared memory, so that neighbouring threads write neighbouring floats.
KERNEL(elastic_backward, blocks_for(n),
       (long n, long m, const float *strain, float mu, float lam, const float *d_out,
        float *d_strain),
       (n, m, strain, mu, lam, d_out, d_strain))
{
    __shared__ float tile[9 * BLOCK];
    EACH(i, n)
        store_matrix(&tile[9 * threadIdx.x], 1, stress(load_matrix(&strain[9 * i], 1), mu, lam));
    __syncthreads();
    float seed = *d_out;
    long first = 9L * BLOCK * blockIdx.x;
    for (int at = threadIdx.x; at < 9 * BLOCK && first + at < 9 * n; at += BLOCK)
        d_strain[first + at] += seed * tile[at];
}

FORMULA float prediction(float x, const unit *w, float hidden[UNITS])
{
    float sum = 0;
    for (int h = 0; h < UNITS; h++) {
        hidden[h] = tanhf(w[h].slope * x + w[h].bias);
        sum += w[h].weight * hidden[h];
    }
    return sum;
}

KERNEL(fit_forward, RESIDENT_BLOCKS,
       (long n, long m, const float *x, const float *y, const unit *w, float *out),
       (n, m, x, y, w, out))
{
    float sum = 0;
    EACH(i, n) {
        float hidden[UNITS];
        float error = prediction(x[i], w, hidden) - y[i];
        sum += error * error;
    }
    add_over_block(out, sum);
}

KERNEL(fit_backward, RESIDENT_BLOCKS / 2,
       (long n, long m, const float *x, const float *y, const unit *w, const float *d_out,
        float *d_w),
       (n, m, x, y, w, d_out, d_w))
{
    vec3 sums[UNITS] = {};
    EACH(i, n) {
        float hidden[UNITS];
        float error = prediction(x[i], w, hidden) - y[i];
        for (int h = 0; h < UNITS; h++)
            sums[h] = add(sums[h], unit_adjoint(w[h], x[i], hidden[h], error));
    }
    float seed = 2 * *d_out;
#pragma unroll
    for (int h = 0; h < UNITS; h++) {
        add_over_block(&d_w[3 * h], seed * sums[h].x);
        add_over_block(&d_w[3 * h + 1], seed * sums[h].y);
        add_over_block(&d_w[3 * h + 2], seed * sums[h].z);
    }
}

KERNEL(pendulum_forward, blocks_for(n), (long n, long m, const float *start, int steps, float *out),
       (n, m, start, steps, out))
{
    EACH(i, n) {
        float angle = start[i];
        float speed = 0;
        for (int step = 0; step < steps; step++)
            swing(&angle, &speed, sinf(angle));
        out[i] = angle;
    }
}

KERNEL(pendulum_backward, blocks_for(n),
       (long n, long m, const float *start, int steps, float *d_out, float *d_start),
       (n, m, start, steps, d_out, d_start))
{
    EACH(i, n) {
        float angle = start[i];
        float speed = 0;
        float d_angle = d_out[i];
        float d_speed = 0;
        for (int step = 0; step < steps; step++) {
            swing(&d_angle, &d_speed, cosf(angle) * d_angle);
            swing(&angle, &speed, sinf(angle));
        }
        d_start[i] += d_angle;
        d_out[i] = 0;
    }
}
