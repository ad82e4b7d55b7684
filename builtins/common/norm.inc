/* What every target's aj_norm shares, so that they give the same bits. */

//@ aj_least_squares_$T aj_norm_step_$T for f32 f64
/* A sum of squares below the first, or an infinite one, is taken again, scaled by the second. */
#define aj_least_squares_$T (($T)($N == 32 ? 0x1p-96 : 0x1p-900))
#define aj_norm_step_$T (($T)($N == 32 ? 0x1p96 : 0x1p600))
