/* The workloads in plain C, as a limit to measure against: OpenMP's threads and SIMD, fast math
 * with glibc's vector functions, no bounds checks, and derivatives worked out on paper.
 *
 * Each function takes the launch's length `n`, the output's length `m`, and the inputs. Then comes
 * the output, or its gradient and those of the inputs. As under a tape, a backward function adds
 * to the inputs' gradients, and clears the gradient of whatever the forward one stored. */
#include <math.h>
#include <omp.h>
#include <stdlib.h>
#include <string.h>

#include "by_hand.h"

void *buffer_create(size_t bytes)
{
    enum {
        ALIGNMENT = 64
    };
    return aligned_alloc(ALIGNMENT, (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT);
}

void buffer_release(void *buffer)
{
    free(buffer);
}

void buffer_copy(void *to, const void *from, size_t bytes)
{
    memcpy(to, from, bytes);
}

/* NOLINTBEGIN(misc-unused-parameters): one calling rule serves every workload */

void axpy_forward(long n, long m, const float *x, const float *y, float a, float *out)
{
#pragma omp parallel for simd
    for (long i = 0; i < n; i++)
        out[i] = a * x[i] + y[i];
}

void axpy_backward(long n, long m, const float *x, const float *y, float a, float *d_out,
                   float *d_x, float *d_y)
{
#pragma omp parallel for simd
    for (long i = 0; i < n; i++) {
        d_x[i] += a * d_out[i];
        d_y[i] += d_out[i];
        d_out[i] = 0;
    }
}

void activation_forward(long n, long m, const float *x, float *out)
{
#pragma omp parallel for simd
    for (long i = 0; i < n; i++)
        out[i] = activation(x[i]);
}

void activation_backward(long n, long m, const float *x, float *d_out, float *d_x)
{
#pragma omp parallel for simd
    for (long i = 0; i < n; i++) {
        d_x[i] += d_out[i] * activation_slope(x[i]);
        d_out[i] = 0;
    }
}

void wave_forward(long n, long m, const float *u, const float *prev, float c, float *out)
{
#pragma omp parallel for
    for (long i = 1; i < n - 1; i++) {
#pragma omp simd
        for (long at = i * m + 1; at < (i + 1) * m - 1; at++)
            out[at] = stencil(u, at, m, c) - prev[at];
    }
}

void wave_backward(long n, long m, const float *u, const float *prev, float c, float *d_out,
                   float *d_u, float *d_prev)
{
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        /* Two cells in from the edge, every neighbour counts and needs no test. */
        long from = i < 2 || i >= n - 2 ? m - 2 : 2;
        for (long j = 0; j < from; j++)
            wave_gather(n, m, i, j, c, d_out, d_u, d_prev);
        for (long j = m - 2; j < m; j++)
            wave_gather(n, m, i, j, c, d_out, d_u, d_prev);
#pragma omp simd
        for (long at = i * m + from; at < (i + 1) * m - 2; at++) {
            d_u[at] += stencil(d_out, at, m, c);
            d_prev[at] -= d_out[at];
        }
    }
#pragma omp parallel for
    for (long i = 1; i < n - 1; i++)
        memset(&d_out[i * m + 1], 0, (size_t)(m - 2) * sizeof(float));
}

/* The components as three runs of `n`, so that the inner loops load whole vectors. */
static float *by_component(long n, const vec3 *vectors)
{
    float *runs = buffer_create((size_t)n * sizeof(vec3));
    for (long i = 0; i < n; i++) {
        runs[i] = vectors[i].x;
        runs[n + i] = vectors[i].y;
        runs[2 * n + i] = vectors[i].z;
    }
    return runs;
}

static inline vec3 vector_at(const float *runs, long n, long i)
{
    return (vec3){runs[i], runs[n + i], runs[2 * n + i]};
}

void nbody_forward(long n, long m, const vec3 *x, int count, vec3 *out)
{
    float *places = by_component(n, x);
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        vec3 sum = {0};
        for (long j = 0; j < n; j++)
            sum = add(sum, attraction(subtract(vector_at(places, n, j), x[i])));
        out[i] = sum;
    }
    buffer_release(places);
}

void nbody_backward(long n, long m, const vec3 *x, int count, vec3 *d_out, vec3 *d_x)
{
    float *places = by_component(n, x);
    float *seeds = by_component(n, d_out);
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        vec3 sum = d_x[i];
        for (long j = 0; j < n; j++) {
            vec3 d = subtract(vector_at(places, n, j), x[i]);
            sum = add(sum, attraction_adjoint(d, subtract(vector_at(seeds, n, j), d_out[i])));
        }
        d_x[i] = sum;
        d_out[i] = (vec3){0};
    }
    buffer_release(seeds);
    buffer_release(places);
}

/* Threads add into copies of their own, except the first, which adds to `sums` itself. Without
 * `d_out` this gives the forces, and with it their adjoint. */
static inline void scatter_springs(long n, long m, const vec3 *x, const spring *ends, float k,
                                   const vec3 *d_out, vec3 *sums)
{
    static vec3 *copies; /* kept, and left at zero */
    static long length;
    int threads = omp_get_max_threads();
    if (!copies || length != m) {
        free(copies);
        copies = calloc((size_t)(threads * m), sizeof(vec3));
        length = m;
    }
#pragma omp parallel
    {
        vec3 *mine = omp_get_thread_num() ? &copies[omp_get_thread_num() * m] : sums;
#pragma omp for
        for (long s = 0; s < n; s++) {
            int a = ends[s].a;
            int b = ends[s].b;
            vec3 d = subtract(x[a], x[b]);
            vec3 f = d_out ? tension_adjoint(d, k, subtract(d_out[a], d_out[b])) : tension(d, k);
            mine[a] = subtract(mine[a], f);
            mine[b] = add(mine[b], f);
        }
        for (int thread = 1; thread < threads; thread++) {
            float *copy = (float *)&copies[thread * m];
#pragma omp for simd schedule(static) nowait
            for (long i = 0; i < 3 * m; i++) {
                ((float *)sums)[i] += copy[i];
                copy[i] = 0;
            }
        }
    }
}

void springs_forward(long n, long m, const vec3 *x, const spring *ends, float k, vec3 *out)
{
    scatter_springs(n, m, x, ends, k, NULL, out);
}

void springs_backward(long n, long m, const vec3 *x, const spring *ends, float k, const vec3 *d_out,
                      vec3 *d_x)
{
    scatter_springs(n, m, x, ends, k, d_out, d_x);
}

/* Matrices go through in tiles, turned so that each entry's values are neighbours. */
enum {
    TILE = 128
};

static inline long load_tile(long n, long start, const float *strain, float tile[9][TILE])
{
    long count = n - start < TILE ? n - start : TILE;
    for (long i = 0; i < count; i++) {
        for (int entry = 0; entry < 9; entry++)
            tile[entry][i] = strain[9 * (start + i) + entry];
    }
    return count;
}

void elastic_forward(long n, long m, const float *strain, float mu, float lam, float *out)
{
    float sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (long start = 0; start < n; start += TILE) {
        float tile[9][TILE];
        long count = load_tile(n, start, strain, tile);
        for (long i = 0; i < count; i++)
            sum += energy(load_matrix(&tile[0][i], TILE), mu, lam);
    }
    *out += sum;
}

void elastic_backward(long n, long m, const float *strain, float mu, float lam, const float *d_out,
                      float *d_strain)
{
    float seed = *d_out;
#pragma omp parallel for
    for (long start = 0; start < n; start += TILE) {
        float tile[9][TILE];
        long count = load_tile(n, start, strain, tile);
        for (long i = 0; i < count; i++)
            store_matrix(&tile[0][i], TILE, stress(load_matrix(&tile[0][i], TILE), mu, lam));
        for (long i = 0; i < count; i++) {
            for (int entry = 0; entry < 9; entry++)
                d_strain[9 * (start + i) + entry] += seed * tile[entry][i];
        }
    }
}

/* Fills a tile's hidden values and errors, and returns how many samples it has. */
static inline long predict_tile(long n, long start, const float *x, const float *y, const unit *w,
                                float hidden[UNITS][TILE], float error[TILE])
{
    long count = n - start < TILE ? n - start : TILE;
    for (long i = 0; i < count; i++)
        error[i] = -y[start + i];
    for (int h = 0; h < UNITS; h++) {
#pragma omp simd
        for (long i = 0; i < count; i++) {
            hidden[h][i] = tanhf(w[h].slope * x[start + i] + w[h].bias);
            error[i] += w[h].weight * hidden[h][i];
        }
    }
    return count;
}

void fit_forward(long n, long m, const float *x, const float *y, const unit *w, float *out)
{
    float sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (long start = 0; start < n; start += TILE) {
        float hidden[UNITS][TILE];
        float error[TILE];
        long count = predict_tile(n, start, x, y, w, hidden, error);
        for (long i = 0; i < count; i++)
            sum += error[i] * error[i];
    }
    *out += sum;
}

void fit_backward(long n, long m, const float *x, const float *y, const unit *w, const float *d_out,
                  float *d_w)
{
#pragma omp parallel for reduction(+ : d_w[:3 * UNITS])
    for (long start = 0; start < n; start += TILE) {
        float hidden[UNITS][TILE];
        float error[TILE];
        long count = predict_tile(n, start, x, y, w, hidden, error);
        for (int h = 0; h < UNITS; h++) {
            vec3 sum = {0};
            for (long i = 0; i < count; i++)
                sum = add(sum, unit_adjoint(w[h], x[start + i], hidden[h][i], error[i]));
            d_w[3 * h] += 2 * *d_out * sum.x;
            d_w[3 * h + 1] += 2 * *d_out * sum.y;
            d_w[3 * h + 2] += 2 * *d_out * sum.z;
        }
    }
}

void pendulum_forward(long n, long m, const float *start, int steps, float *out)
{
#pragma omp parallel for
    for (long first = 0; first < n; first += TILE) {
        long count = n - first < TILE ? n - first : TILE;
        float *angle = memcpy(&out[first], &start[first], (size_t)count * sizeof(float));
        float speed[TILE] = {0};
        for (int step = 0; step < steps; step++) {
#pragma omp simd
            for (long i = 0; i < count; i++)
                swing(&angle[i], &speed[i], sinf(angle[i]));
        }
    }
}

/* With one input for each output, carrying the derivative forward needs no stored steps. */
void pendulum_backward(long n, long m, const float *start, int steps, float *d_out, float *d_start)
{
#pragma omp parallel for
    for (long first = 0; first < n; first += TILE) {
        long count = n - first < TILE ? n - first : TILE;
        float angle[TILE];
        float speed[TILE] = {0};
        float d_speed[TILE] = {0};
        float *d_angle = &d_out[first];
        memcpy(angle, &start[first], (size_t)count * sizeof(float));
        for (int step = 0; step < steps; step++) {
            /* In one loop, sine and cosine would merge into a call with no vector form. */
#pragma omp simd
            for (long i = 0; i < count; i++)
                swing(&d_angle[i], &d_speed[i], cosf(angle[i]) * d_angle[i]);
#pragma omp simd
            for (long i = 0; i < count; i++)
                swing(&angle[i], &speed[i], sinf(angle[i]));
        }
        for (long i = 0; i < count; i++) {
            d_start[first + i] += d_angle[i];
            d_angle[i] = 0;
        }
    }
}

/* NOLINTEND(misc-unused-parameters) */
