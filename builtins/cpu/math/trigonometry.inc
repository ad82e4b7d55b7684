/* sin, cos and tan, and their inverses. The first three share their reduction and polynomials, so
 * a kernel that takes both sin and cos of an angle, as each adjoint does, pays about once. */

//@ aj_subtract_quadrants_f32
/* a - n pi / 2. */
AJ_INLINE vf32 aj_subtract_quadrants_f32(vf32 a, vf32 n)
{
#if AJ_HAS_FMA
    a = aj_fma_f32(n, -0x1.921fb6p0f, a);
    a = aj_fma_f32(n, 0x1.777a5cp-25f, a);
    return aj_fma_f32(n, 0x1.ee59dap-50f, a);
#else
    vf64 wide = AJ_CONVERT(vf64, n);
    vf64 first = AJ_CONVERT(vf64, a) - wide * 0x1.921fb544p0;
    return AJ_CONVERT(vf32, first - wide * 0x1.0b4611a626331p-34);
#endif
}

//@ aj_subtract_quadrants_f64
AJ_INLINE vf64 aj_subtract_quadrants_f64(vf64 a, vf64 n)
{
#if AJ_HAS_FMA
    a = aj_fma_f64(n, -0x1.921fb54442d18p0, a);
    a = aj_fma_f64(n, -0x1.1a62633145c07p-54, a);
    return aj_fma_f64(n, 0x1.f1976b7ed8fbcp-110, a);
#else
    /* pi / 2 in pieces of 33 bits, whose products with n are exact. */
    vf64 first = a - n * 0x1.921fb544p0;
    vf64 second = first - n * 0x1.0b4611a6p-34;
    vf64 lost = first - second - n * 0x1.0b4611a6p-34;
    vf64 third = second - n * 0x1.3198a2ep-69;
    lost += second - third - n * 0x1.3198a2ep-69;
    return third + (lost - n * 0x1.b839a252049c1p-104);
#endif
}

//@ aj_angle_$T aj_reduce_angle_$T for f32 f64
/* An angle's size as r + n pi / 2, with |r| <= pi / 4. */
typedef struct {
    v$T sine; /* of r */
    v$T cosine;
    v$U quadrant; /* n, in the low bits */
    v$I odd;      /* whether n is */
    v$I huge;     /* the lanes that are too large for this reduction */
} aj_angle_$T;

AJ_INLINE aj_angle_$T aj_reduce_angle_$T(v$T a)
{
    const $T largest = $N == 32 ? 0x1p18 : 0x1p20;
    v$T size = aj_abs_$T(a);
    v$T rounded = aj_mad_$T(size, ($T)0.6366197723675814, aj_rounder_$T);
    v$T r = aj_subtract_quadrants_$T(size, rounded - aj_rounder_$T);
    v$T square = r * r;
    return (aj_angle_$T){
        .sine = aj_mad_$T(aj_sin_polynomial_$T(square), square * r, r),
        .cosine = aj_mad_$T(aj_cos_polynomial_$T(square), square, 1),
        .quadrant = (v$U)rounded,
        .odd = ((v$U)rounded & 1) != 0,
        .huge = size > largest,
    };
}

//@ aj_each_lane_$T for f32 f64
/* Applies one of the C library's functions. */
AJ_COLD v$T aj_each_lane_$T(f64 (*function)(f64), v$T a)
{
#pragma nounroll
    for (int lane = 0; lane < AJ_LANES; lane++)
        a[lane] = ($T)function(a[lane]);
    return a;
}

//@ aj_sin_$T for f32 f64
f64 sin(f64);

AJ_MATH v$T aj_sin_$T(v$T a)
{
    aj_angle_$T angle = aj_reduce_angle_$T(a);
    v$T result = angle.odd ? angle.cosine : angle.sine;
    result = aj_times_sign_$T(result, angle.quadrant << ($N - 2) ^ (v$U)a);
    if (aj_any_$I(angle.huge))
        result = angle.huge ? aj_each_lane_$T(sin, a) : result;
    return result;
}

//@ aj_cos_$T for f32 f64
f64 cos(f64);

AJ_MATH v$T aj_cos_$T(v$T a)
{
    aj_angle_$T angle = aj_reduce_angle_$T(a);
    v$T result = angle.odd ? angle.sine : angle.cosine;
    result = aj_times_sign_$T(result, (angle.quadrant + 1) << ($N - 2));
    if (aj_any_$I(angle.huge))
        result = angle.huge ? aj_each_lane_$T(cos, a) : result;
    return result;
}

//@ aj_tan_$T for f32 f64
f64 tan(f64);

AJ_MATH v$T aj_tan_$T(v$T a)
{
    aj_angle_$T angle = aj_reduce_angle_$T(a);
    v$T result = (angle.odd ? -angle.cosine : angle.sine) / (angle.odd ? angle.sine : angle.cosine);
    result = aj_times_sign_$T(result, (v$U)a);
    if (aj_any_$I(angle.huge))
        result = angle.huge ? aj_each_lane_$T(tan, a) : result;
    return result;
}

//@ aj_quadrant_minus_$T for f32 f64
/* pi / 2 - a. */
AJ_INLINE v$T aj_quadrant_minus_$T(v$T a)
{
    const $T low = $N == 32 ? -0x1.777a5cp-25 : 0x1.1a62633145c07p-54;
    return ($T)1.5707963267948966 - (a - low);
}

//@ aj_asin_reduced_$T for f32 f64
/* asin(size) up to a size of 1/2, and acos(size) / 2 = asin(sqrt((1 - size) / 2)) above. */
AJ_INLINE v$T aj_asin_reduced_$T(v$T size)
{
    v$I large = size > ($T)0.5;
    v$T square = large ? (1 - size) * ($T)0.5 : size * size;
    v$T r = large ? aj_sqrt_$T(square) : size;
    return aj_mad_$T(aj_asin_polynomial_$T(square), square * r, r);
}

//@ aj_asin_$T for f32 f64
AJ_MATH v$T aj_asin_$T(v$T a)
{
    v$T size = aj_abs_$T(a);
    v$T angle = aj_asin_reduced_$T(size);
    return aj_times_sign_$T(size > ($T)0.5 ? aj_quadrant_minus_$T(angle + angle) : angle, (v$U)a);
}

//@ aj_acos_$T for f32 f64
AJ_MATH v$T aj_acos_$T(v$T a)
{
    v$T angle = aj_asin_reduced_$T(aj_abs_$T(a));
    v$T large = a < 0 ? aj_quadrant_minus_$T(angle) : angle;
    v$T small = aj_quadrant_minus_$T(aj_times_sign_$T(angle, (v$U)a));
    return aj_abs_$T(a) > ($T)0.5 ? large + large : small;
}

//@ aj_atan_reduced_$T for f32 f64
/* atan(t), for t in [0, 1]. */
AJ_INLINE v$T aj_atan_reduced_$T(v$T t)
{
    v$T square = t * t;
    return aj_mad_$T(aj_atan_polynomial_$T(square), square * t, t);
}

//@ aj_atan_$T for f32 f64
AJ_MATH v$T aj_atan_$T(v$T a)
{
    v$T size = aj_abs_$T(a);
    v$I steep = size > 1;
    v$T angle = aj_atan_reduced_$T(steep ? 1 / size : size);
    return aj_times_sign_$T(steep ? aj_quadrant_minus_$T(angle) : angle, (v$U)a);
}

//@ aj_atan2_$T for f32 f64
AJ_MATH v$T aj_atan2_$T(v$T y, v$T x)
{
    v$T rise = aj_abs_$T(y);
    v$T run = aj_abs_$T(x);
    v$I steep = rise > run;
    v$T t = (steep ? run : rise) / (steep ? rise : run);
    /* Two zeros give an angle of zero, and two infinities the diagonal. */
    t = rise == run ? (run == 0 ? 0 : (v$T)1) : t;
    v$T angle = aj_atan_reduced_$T(t);
    angle = steep ? aj_quadrant_minus_$T(angle) : angle;
    angle = (v$I)x < 0 ? 2 * aj_quadrant_minus_$T(angle * ($T)0.5) : angle;
    return aj_times_sign_$T(angle, (v$U)y);
}
