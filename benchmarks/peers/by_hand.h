/* The formulas that the hand-written C and CUDA share. */
#pragma once

#include <math.h>

#ifdef __CUDACC__
#define FORMULA static __device__ __forceinline__
#else
#define FORMULA static inline __attribute__((always_inline))
#define rsqrtf(x) (1 / sqrtf(x))
#endif

#define SOFTENING 0.01f
#define REST_LENGTH 0.9f
#define TIME_STEP 0.01f

enum {
    UNITS = 8
};

typedef struct {
    float x, y, z;
} vec3;

typedef struct {
    vec3 a, b, c; /* the rows */
} mat33;

typedef struct {
    int a, b;
} spring;

typedef struct {
    float slope, bias, weight;
} unit;

FORMULA vec3 vector(float x, float y, float z)
{
    vec3 v = {x, y, z};
    return v;
}

FORMULA vec3 add(vec3 a, vec3 b)
{
    return vector(a.x + b.x, a.y + b.y, a.z + b.z);
}

FORMULA vec3 subtract(vec3 a, vec3 b)
{
    return vector(a.x - b.x, a.y - b.y, a.z - b.z);
}

FORMULA vec3 scale(float s, vec3 a)
{
    return vector(s * a.x, s * a.y, s * a.z);
}

FORMULA float dot(vec3 a, vec3 b)
{
    return a.x * b.x + a.y * b.y + a.z * b.z;
}

FORMULA vec3 cross(vec3 a, vec3 b)
{
    return vector(a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x);
}

FORMULA float activation(float v)
{
    return tanhf(v) * expf(-v * v) + sinf(v);
}

FORMULA float activation_slope(float v)
{
    float t = tanhf(v);
    return (1 - t * t - 2 * v * t) * expf(-v * v) + cosf(v);
}

FORMULA float stencil(const float *u, long at, long width, float c)
{
    return (2 - 4 * c) * u[at] + c * (u[at - width] + u[at + width] + u[at - 1] + u[at + 1]);
}

FORMULA float interior(long n, long m, long i, long j, const float *d_out)
{
    return i > 0 && j > 0 && i < n - 1 && j < m - 1 ? d_out[i * m + j] : 0;
}

FORMULA void wave_gather(long n, long m, long i, long j, float c, const float *d_out, float *d_u,
                         float *d_prev)
{
    float own = interior(n, m, i, j, d_out);
    float around = interior(n, m, i - 1, j, d_out) + interior(n, m, i + 1, j, d_out) +
                   interior(n, m, i, j - 1, d_out) + interior(n, m, i, j + 1, d_out);
    d_u[i * m + j] += (2 - 4 * c) * own + c * around;
    d_prev[i * m + j] -= own;
}

FORMULA vec3 attraction(vec3 d)
{
    float inverse = rsqrtf(dot(d, d) + SOFTENING);
    return scale(inverse * inverse * inverse, d);
}

/* The Jacobian is symmetric, so one product serves a pair's two directions. */
FORMULA vec3 attraction_adjoint(vec3 d, vec3 pull)
{
    float inverse = rsqrtf(dot(d, d) + SOFTENING);
    float square = inverse * inverse;
    return scale(square * inverse, subtract(pull, scale(3 * square * dot(d, pull), d)));
}

FORMULA vec3 tension(vec3 d, float k)
{
    return scale(k - k * REST_LENGTH * rsqrtf(dot(d, d)), d);
}

FORMULA vec3 tension_adjoint(vec3 d, float k, vec3 pull)
{
    float inverse = rsqrtf(dot(d, d));
    float slack = k * REST_LENGTH * inverse;
    return add(scale(k - slack, pull), scale(slack * inverse * inverse * dot(d, pull), d));
}

FORMULA vec3 load_vector(const float *from, long stride)
{
    return vector(from[0], from[stride], from[2 * stride]);
}

FORMULA mat33 load_matrix(const float *from, long stride)
{
    mat33 f = {load_vector(from, stride), load_vector(from + 3 * stride, stride),
               load_vector(from + 6 * stride, stride)};
    return f;
}

FORMULA void store_vector(float *to, long stride, vec3 v)
{
    to[0] = v.x;
    to[stride] = v.y;
    to[2 * stride] = v.z;
}

FORMULA void store_matrix(float *to, long stride, mat33 f)
{
    store_vector(to, stride, f.a);
    store_vector(to + 3 * stride, stride, f.b);
    store_vector(to + 6 * stride, stride, f.c);
}

FORMULA float energy(mat33 f, float mu, float lam)
{
    float log_j = logf(dot(f.a, cross(f.b, f.c)));
    float stretch = dot(f.a, f.a) + dot(f.b, f.b) + dot(f.c, f.c);
    return 0.5f * mu * (stretch - 3) - mu * log_j + 0.5f * lam * log_j * log_j;
}

FORMULA mat33 stress(mat33 f, float mu, float lam)
{
    float j = dot(f.a, cross(f.b, f.c));
    float pressure = (lam * logf(j) - mu) / j;
    mat33 p = {add(scale(mu, f.a), scale(pressure, cross(f.b, f.c))),
               add(scale(mu, f.b), scale(pressure, cross(f.c, f.a))),
               add(scale(mu, f.c), scale(pressure, cross(f.a, f.b)))};
    return p;
}

/* Half the squared error's derivatives by a unit's slope, bias and weight. */
FORMULA vec3 unit_adjoint(unit w, float x, float hidden, float error)
{
    float inner = error * w.weight * (1 - hidden * hidden);
    return vector(inner * x, inner, error * hidden);
}

FORMULA void swing(float *angle, float *speed, float pull)
{
    *speed -= TIME_STEP * pull;
    *angle += TIME_STEP * *speed;
}
