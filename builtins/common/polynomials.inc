/* Written by tools/fit_polynomials.py, which gives each interval. Do not edit. */

//@ aj_log_polynomial_f32
/* (log(1 + x) - x) / x^2. Weighted error: 4.6e-09. */
AJ_INLINE vf32 aj_log_polynomial_f32(vf32 x)
{
    vf32 sum = -7.48055875e-02f;
    sum = aj_mad_f32(sum, x, 1.28295928e-01f);
    sum = aj_mad_f32(sum, x, -1.32642165e-01f);
    sum = aj_mad_f32(sum, x, 1.41951591e-01f);
    sum = aj_mad_f32(sum, x, -1.66080862e-01f);
    sum = aj_mad_f32(sum, x, 2.00012431e-01f);
    sum = aj_mad_f32(sum, x, -2.50016034e-01f);
    sum = aj_mad_f32(sum, x, 3.33333373e-01f);
    sum = aj_mad_f32(sum, x, -4.99999881e-01f);
    return sum;
}

//@ aj_log2_polynomial_f64
/* log2(1 + x) / x. Weighted error: 1.2e-10. */
AJ_INLINE vf64 aj_log2_polynomial_f64(vf64 x)
{
    vf64 sum = -8.4190588417137960e-02;
    sum = aj_mad_f64(sum, x, 1.5336957181829569e-01);
    sum = aj_mad_f64(sum, x, -1.5725618203174824e-01);
    sum = aj_mad_f64(sum, x, 1.5933407338771119e-01);
    sum = aj_mad_f64(sum, x, -1.7904943118620156e-01);
    sum = aj_mad_f64(sum, x, 2.0606978698258110e-01);
    sum = aj_mad_f64(sum, x, -2.4050282185048699e-01);
    sum = aj_mad_f64(sum, x, 2.8854152309889053e-01);
    sum = aj_mad_f64(sum, x, -3.6067284592612475e-01);
    sum = aj_mad_f64(sum, x, 4.8089831022056717e-01);
    sum = aj_mad_f64(sum, x, -7.2134752488713327e-01);
    sum = aj_mad_f64(sum, x, 1.4426950409599963e+00);
    return sum;
}

//@ aj_atanh_polynomial_f64
/* (atanh(r) - r) / r^3 at x = r^2. Weighted error: 1.3e-18. */
AJ_INLINE vf64 aj_atanh_polynomial_f64(vf64 x)
{
    vf64 sum = 7.3987398979272867e-02;
    sum = aj_mad_f64(sum, x, 7.6569434622021801e-02);
    sum = aj_mad_f64(sum, x, 9.0917856467972416e-02);
    sum = aj_mad_f64(sum, x, 1.1111099211784814e-01);
    sum = aj_mad_f64(sum, x, 1.4285714372035224e-01);
    sum = aj_mad_f64(sum, x, 1.9999999999702747e-01);
    sum = aj_mad_f64(sum, x, 3.3333333333333681e-01);
    return sum;
}

//@ aj_atanh_rest_polynomial_f64
/* (atanh(r) - r - r^3 / 3) / r^5 at x = r^2. Weighted error: 1.2e-20. */
AJ_INLINE vf64 aj_atanh_rest_polynomial_f64(vf64 x)
{
    vf64 sum = 6.6005584359567493e-02;
    sum = aj_mad_f64(sum, x, 6.6281321536904525e-02);
    sum = aj_mad_f64(sum, x, 7.6933915339325476e-02);
    sum = aj_mad_f64(sum, x, 9.0908918774096723e-02);
    sum = aj_mad_f64(sum, x, 1.1111111263857583e-01);
    sum = aj_mad_f64(sum, x, 1.4285714285024936e-01);
    sum = aj_mad_f64(sum, x, 2.0000000000001189e-01);
    return sum;
}

//@ aj_exp_polynomial_f32
/* (exp(x) - 1 - x) / x^2. Weighted error: 1.4e-08. */
AJ_INLINE vf32 aj_exp_polynomial_f32(vf32 x)
{
    vf32 sum = 1.38621707e-03f;
    sum = aj_mad_f32(sum, x, 8.36669654e-03f);
    sum = aj_mad_f32(sum, x, 4.16675285e-02f);
    sum = aj_mad_f32(sum, x, 1.66665420e-01f);
    sum = aj_mad_f32(sum, x, 4.99999970e-01f);
    return sum;
}

//@ aj_sinh_polynomial_f32
/* (sinh(r) - r) / r^3 at x = r^2. Weighted error: 2.4e-08. */
AJ_INLINE vf32 aj_sinh_polynomial_f32(vf32 x)
{
    vf32 sum = 2.03728327e-04f;
    sum = aj_mad_f32(sum, x, 8.33027437e-03f);
    sum = aj_mad_f32(sum, x, 1.66667163e-01f);
    return sum;
}

//@ aj_cbrt_polynomial_f32
/* cbrt(x). Weighted error: 7.1e-04. */
AJ_INLINE vf32 aj_cbrt_polynomial_f32(vf32 x)
{
    vf32 sum = -1.06251985e-01f;
    sum = aj_mad_f32(sum, x, 5.51097929e-01f);
    sum = aj_mad_f32(sum, x, 5.54972053e-01f);
    return sum;
}

//@ aj_sin_polynomial_f32
/* (sin(r) - r) / r^3 at x = r^2. Weighted error: 4.9e-09. */
AJ_INLINE vf32 aj_sin_polynomial_f32(vf32 x)
{
    vf32 sum = -1.94988388e-04f;
    sum = aj_mad_f32(sum, x, 8.33202992e-03f);
    sum = aj_mad_f32(sum, x, -1.66666523e-01f);
    return sum;
}

//@ aj_cos_polynomial_f32
/* (cos(r) - 1) / r^2 at x = r^2. Weighted error: 1.6e-10. */
AJ_INLINE vf32 aj_cos_polynomial_f32(vf32 x)
{
    vf32 sum = 2.44142539e-05f;
    sum = aj_mad_f32(sum, x, -1.38871418e-03f);
    sum = aj_mad_f32(sum, x, 4.16666418e-02f);
    sum = aj_mad_f32(sum, x, -5.00000000e-01f);
    return sum;
}

//@ aj_asin_polynomial_f32
/* (asin(r) - r) / r^3 at x = r^2. Weighted error: 5.0e-09. */
AJ_INLINE vf32 aj_asin_polynomial_f32(vf32 x)
{
    vf32 sum = 4.21087146e-02f;
    sum = aj_mad_f32(sum, x, 2.42115986e-02f);
    sum = aj_mad_f32(sum, x, 4.54645492e-02f);
    sum = aj_mad_f32(sum, x, 7.49533400e-02f);
    sum = aj_mad_f32(sum, x, 1.66667521e-01f);
    return sum;
}

//@ aj_atan_polynomial_f32
/* (atan(r) - r) / r^3 at x = r^2. Weighted error: 2.0e-08. */
AJ_INLINE vf32 aj_atan_polynomial_f32(vf32 x)
{
    vf32 sum = 2.84148403e-03f;
    sum = aj_mad_f32(sum, x, -1.60497576e-02f);
    sum = aj_mad_f32(sum, x, 4.26927283e-02f);
    sum = aj_mad_f32(sum, x, -7.50814304e-02f);
    sum = aj_mad_f32(sum, x, 1.06453262e-01f);
    sum = aj_mad_f32(sum, x, -1.42058209e-01f);
    sum = aj_mad_f32(sum, x, 1.99931353e-01f);
    sum = aj_mad_f32(sum, x, -3.33331257e-01f);
    return sum;
}

//@ aj_erf_polynomial_f32
/* erf(r) / r - 1 at x = r^2. Weighted error: 1.5e-09. */
AJ_INLINE vf32 aj_erf_polynomial_f32(vf32 x)
{
    vf32 sum = 7.84228832e-05f;
    sum = aj_mad_f32(sum, x, -8.00679321e-04f);
    sum = aj_mad_f32(sum, x, 5.18796267e-03f);
    sum = aj_mad_f32(sum, x, -2.68536434e-02f);
    sum = aj_mad_f32(sum, x, 1.12835824e-01f);
    sum = aj_mad_f32(sum, x, -3.76126260e-01f);
    sum = aj_mad_f32(sum, x, 1.28379166e-01f);
    return sum;
}

//@ aj_erf_tail_polynomial_f32
/* log(erfc(x + 1)). Weighted error: 9.3e-09. */
AJ_INLINE vf32 aj_erf_tail_polynomial_f32(vf32 x)
{
    vf32 sum = 1.76460540e-04f;
    sum = aj_mad_f32(sum, x, -1.78799941e-03f);
    sum = aj_mad_f32(sum, x, 9.83301736e-03f);
    sum = aj_mad_f32(sum, x, -4.14612964e-02f);
    sum = aj_mad_f32(sum, x, -8.43130410e-01f);
    sum = aj_mad_f32(sum, x, -2.63896537e+00f);
    sum = aj_mad_f32(sum, x, -1.84960556e+00f);
    return sum;
}

//@ aj_erfc_polynomial_f32
/* log((2 a + 1) erfc(a)) + a^2 at x = (a - 2) / (a + 2). Weighted error: 1.9e-08. */
AJ_INLINE vf32 aj_erfc_polynomial_f32(vf32 x)
{
    vf32 sum = 7.99131230e-04f;
    sum = aj_mad_f32(sum, x, -2.99930316e-03f);
    sum = aj_mad_f32(sum, x, 6.29651872e-03f);
    sum = aj_mad_f32(sum, x, -5.75220631e-03f);
    sum = aj_mad_f32(sum, x, 6.71918131e-03f);
    sum = aj_mad_f32(sum, x, -4.23105694e-02f);
    sum = aj_mad_f32(sum, x, 1.18897319e-01f);
    sum = aj_mad_f32(sum, x, -1.32654741e-01f);
    sum = aj_mad_f32(sum, x, -7.26432800e-02f);
    sum = aj_mad_f32(sum, x, 2.44496629e-01f);
    return sum;
}

//@ aj_erfinv_polynomial_f32
/* erfinv(y) / y at x = w - 2, where w = -log(1 - y^2). Weighted error: 4.0e-08. */
AJ_INLINE vf32 aj_erfinv_polynomial_f32(vf32 x)
{
    vf32 sum = -4.96739005e-09f;
    sum = aj_mad_f32(sum, x, -9.58481561e-09f);
    sum = aj_mad_f32(sum, x, 1.20113953e-07f);
    sum = aj_mad_f32(sum, x, 3.01839606e-07f);
    sum = aj_mad_f32(sum, x, -5.07986579e-06f);
    sum = aj_mad_f32(sum, x, 7.61371984e-06f);
    sum = aj_mad_f32(sum, x, 2.16302142e-04f);
    sum = aj_mad_f32(sum, x, -1.69217878e-03f);
    sum = aj_mad_f32(sum, x, -1.96840917e-03f);
    sum = aj_mad_f32(sum, x, 2.49768078e-01f);
    sum = aj_mad_f32(sum, x, 1.37721527e+00f);
    return sum;
}

//@ aj_erfinv_near_polynomial_f32
/* erfinv(y) / (y sqrt(w)) - 1 at x = log(w) - 2.5. Weighted error: 3.6e-09. */
AJ_INLINE vf32 aj_erfinv_near_polynomial_f32(vf32 x)
{
    vf32 sum = 4.38126081e-05f;
    sum = aj_mad_f32(sum, x, 1.59030842e-05f);
    sum = aj_mad_f32(sum, x, -2.53930775e-04f);
    sum = aj_mad_f32(sum, x, 2.86603663e-05f);
    sum = aj_mad_f32(sum, x, 6.59271143e-04f);
    sum = aj_mad_f32(sum, x, -5.45673771e-04f);
    sum = aj_mad_f32(sum, x, -6.16507721e-04f);
    sum = aj_mad_f32(sum, x, 1.65722123e-03f);
    sum = aj_mad_f32(sum, x, -1.96080469e-03f);
    sum = aj_mad_f32(sum, x, 2.10651406e-03f);
    sum = aj_mad_f32(sum, x, -2.07252335e-03f);
    sum = aj_mad_f32(sum, x, -3.89505830e-03f);
    sum = aj_mad_f32(sum, x, 2.72296872e-02f);
    sum = aj_mad_f32(sum, x, -4.71544340e-02f);
    return sum;
}

//@ aj_erfinv_far_polynomial_f32
/* erfinv(y) / (y sqrt(w)) - 1 at x = log(w) - 5. Weighted error: 1.2e-08. */
AJ_INLINE vf32 aj_erfinv_far_polynomial_f32(vf32 x)
{
    vf32 sum = -3.58448488e-05f;
    sum = aj_mad_f32(sum, x, -1.48308856e-04f);
    sum = aj_mad_f32(sum, x, 3.87649401e-04f);
    sum = aj_mad_f32(sum, x, -2.41664774e-03f);
    sum = aj_mad_f32(sum, x, 6.33229036e-03f);
    sum = aj_mad_f32(sum, x, -8.03505164e-03f);
    return sum;
}

//@ aj_exp_polynomial_f64
/* (exp(x) - 1 - x) / x^2. Weighted error: 1.9e-17. */
AJ_INLINE vf64 aj_exp_polynomial_f64(vf64 x)
{
    vf64 sum = 2.5057300753843170e-08;
    sum = aj_mad_f64(sum, x, 2.7626380878372624e-07);
    sum = aj_mad_f64(sum, x, 2.7557396378872685e-06);
    sum = aj_mad_f64(sum, x, 2.4801504342923902e-05);
    sum = aj_mad_f64(sum, x, 1.9841269731684806e-04);
    sum = aj_mad_f64(sum, x, 1.3888888932433977e-03);
    sum = aj_mad_f64(sum, x, 8.3333333333835257e-03);
    sum = aj_mad_f64(sum, x, 4.1666666666573551e-02);
    sum = aj_mad_f64(sum, x, 1.6666666666666599e-01);
    sum = aj_mad_f64(sum, x, 5.0000000000000056e-01);
    return sum;
}

//@ aj_sinh_polynomial_f64
/* (sinh(r) - r) / r^3 at x = r^2. Weighted error: 3.0e-19. */
AJ_INLINE vf64 aj_sinh_polynomial_f64(vf64 x)
{
    vf64 sum = 7.7659166305966753e-13;
    sum = aj_mad_f64(sum, x, 1.6056999965204122e-10);
    sum = aj_mad_f64(sum, x, 2.5052126861989364e-08);
    sum = aj_mad_f64(sum, x, 2.7557319130352524e-06);
    sum = aj_mad_f64(sum, x, 1.9841269841531245e-04);
    sum = aj_mad_f64(sum, x, 8.3333333333329707e-03);
    sum = aj_mad_f64(sum, x, 1.6666666666666669e-01);
    return sum;
}

//@ aj_cbrt_polynomial_f64
/* cbrt(x). Weighted error: 2.0e-07. */
AJ_INLINE vf64 aj_cbrt_polynomial_f64(vf64 x)
{
    vf64 sum = -1.9946677866725677e-02;
    sum = aj_mad_f64(sum, x, 1.5299841746492002e-01);
    sum = aj_mad_f64(sum, x, -5.0766989404521567e-01);
    sum = aj_mad_f64(sum, x, 9.6120716541673601e-01);
    sum = aj_mad_f64(sum, x, -1.1794698501162897e+00);
    sum = aj_mad_f64(sum, x, 1.1940210960866482e+00);
    sum = aj_mad_f64(sum, x, 3.9885960336950660e-01);
    return sum;
}

//@ aj_sin_polynomial_f64
/* (sin(r) - r) / r^3 at x = r^2. Weighted error: 3.8e-18. */
AJ_INLINE vf64 aj_sin_polynomial_f64(vf64 x)
{
    vf64 sum = 1.5895961947881211e-10;
    sum = aj_mad_f64(sum, x, -2.5050742587556343e-08);
    sum = aj_mad_f64(sum, x, 2.7557313583614524e-06);
    sum = aj_mad_f64(sum, x, -1.9841269829461232e-04);
    sum = aj_mad_f64(sum, x, 8.3333333333219205e-03);
    sum = aj_mad_f64(sum, x, -1.6666666666666630e-01);
    return sum;
}

//@ aj_cos_polynomial_f64
/* (cos(r) - 1) / r^2 at x = r^2. Weighted error: 6.2e-20. */
AJ_INLINE vf64 aj_cos_polynomial_f64(vf64 x)
{
    vf64 sum = -1.1357969664917328e-11;
    sum = aj_mad_f64(sum, x, 2.0875688860509677e-09);
    sum = aj_mad_f64(sum, x, -2.7557314081531901e-07);
    sum = aj_mad_f64(sum, x, 2.4801587288469665e-05);
    sum = aj_mad_f64(sum, x, -1.3888888888872349e-03);
    sum = aj_mad_f64(sum, x, 4.1666666666666588e-02);
    sum = aj_mad_f64(sum, x, -5.0000000000000000e-01);
    return sum;
}

//@ aj_asin_polynomial_f64
/* (asin(r) - r) / r^3 at x = r^2. Weighted error: 1.6e-17. */
AJ_INLINE vf64 aj_asin_polynomial_f64(vf64 x)
{
    vf64 sum = 3.1810453403294824e-02;
    sum = aj_mad_f64(sum, x, -1.6073837903834810e-02);
    sum = aj_mad_f64(sum, x, 1.9431318391744109e-02);
    sum = aj_mad_f64(sum, x, 6.5637395904181240e-03);
    sum = aj_mad_f64(sum, x, 1.2160885731621687e-02);
    sum = aj_mad_f64(sum, x, 1.3886506972986382e-02);
    sum = aj_mad_f64(sum, x, 1.7359576505477373e-02);
    sum = aj_mad_f64(sum, x, 2.2371766438304318e-02);
    sum = aj_mad_f64(sum, x, 3.0381958797878136e-02);
    sum = aj_mad_f64(sum, x, 4.4642856836047275e-02);
    sum = aj_mad_f64(sum, x, 7.5000000003288297e-02);
    sum = aj_mad_f64(sum, x, 1.6666666666665433e-01);
    return sum;
}

//@ aj_atan_polynomial_f64
/* (atan(r) - r) / r^3 at x = r^2. Weighted error: 5.4e-18. */
AJ_INLINE vf64 aj_atan_polynomial_f64(vf64 x)
{
    vf64 sum = 1.2851805242397334e-05;
    sum = aj_mad_f64(sum, x, -1.4841831625624026e-04);
    sum = aj_mad_f64(sum, x, 8.1396471795784696e-04);
    sum = aj_mad_f64(sum, x, -2.8355190990207095e-03);
    sum = aj_mad_f64(sum, x, 7.0999855211284681e-03);
    sum = aj_mad_f64(sum, x, -1.3763346705652345e-02);
    sum = aj_mad_f64(sum, x, 2.1838074673802617e-02);
    sum = aj_mad_f64(sum, x, -2.9783352065939111e-02);
    sum = aj_mad_f64(sum, x, 3.6565143535169681e-02);
    sum = aj_mad_f64(sum, x, -4.2153678499111211e-02);
    sum = aj_mad_f64(sum, x, 4.7208494315127504e-02);
    sum = aj_mad_f64(sum, x, -5.2530783065543436e-02);
    sum = aj_mad_f64(sum, x, 5.8804272191223445e-02);
    sum = aj_mad_f64(sum, x, -6.6663868065599874e-02);
    sum = aj_mad_f64(sum, x, 7.6922776778191648e-02);
    sum = aj_mad_f64(sum, x, -9.0909068126656417e-02);
    sum = aj_mad_f64(sum, x, 1.1111110995908832e-01);
    sum = aj_mad_f64(sum, x, -1.4285714282181675e-01);
    sum = aj_mad_f64(sum, x, 1.9999999999944268e-01);
    sum = aj_mad_f64(sum, x, -3.3333333333333021e-01);
    return sum;
}

//@ aj_erf_polynomial_f64
/* erf(r) / r - 1 at x = r^2. Weighted error: 1.3e-17. */
AJ_INLINE vf64 aj_erf_polynomial_f64(vf64 x)
{
    vf64 sum = -7.7648058950077834e-10;
    sum = aj_mad_f64(sum, x, 1.3702569131344390e-08);
    sum = aj_mad_f64(sum, x, -1.6204216644959769e-07);
    sum = aj_mad_f64(sum, x, 1.6446833684025832e-06);
    sum = aj_mad_f64(sum, x, -1.4924685750072198e-05);
    sum = aj_mad_f64(sum, x, 1.2055292035174393e-04);
    sum = aj_mad_f64(sum, x, -8.5483258707039710e-04);
    sum = aj_mad_f64(sum, x, 5.2239776046899659e-03);
    sum = aj_mad_f64(sum, x, -2.6866170642899308e-02);
    sum = aj_mad_f64(sum, x, 1.1283791670942442e-01);
    sum = aj_mad_f64(sum, x, -3.7612638903183454e-01);
    sum = aj_mad_f64(sum, x, 1.2837916709551256e-01);
    return sum;
}

//@ aj_erf_tail_polynomial_f64
/* log(erfc(x + 1)). Weighted error: 8.4e-18. */
AJ_INLINE vf64 aj_erf_tail_polynomial_f64(vf64 x)
{
    vf64 sum = -4.9142181047872708e-12;
    sum = aj_mad_f64(sum, x, 1.2041372447780447e-10);
    sum = aj_mad_f64(sum, x, -1.3299864600860400e-09);
    sum = aj_mad_f64(sum, x, 8.5839536755491940e-09);
    sum = aj_mad_f64(sum, x, -3.3651824588444369e-08);
    sum = aj_mad_f64(sum, x, 5.8745653681915177e-08);
    sum = aj_mad_f64(sum, x, 2.0331175000304943e-07);
    sum = aj_mad_f64(sum, x, -2.1296836576050526e-06);
    sum = aj_mad_f64(sum, x, 9.6688694383935690e-06);
    sum = aj_mad_f64(sum, x, -2.7196921318116550e-05);
    sum = aj_mad_f64(sum, x, 2.6295106117200125e-05);
    sum = aj_mad_f64(sum, x, 2.3731695264984541e-04);
    sum = aj_mad_f64(sum, x, -1.9779013675949794e-03);
    sum = aj_mad_f64(sum, x, 1.0033825208465514e-02);
    sum = aj_mad_f64(sum, x, -4.1561098028565960e-02);
    sum = aj_mad_f64(sum, x, -8.4310725635918560e-01);
    sum = aj_mad_f64(sum, x, -2.6389675142347824e+00);
    sum = aj_mad_f64(sum, x, -1.8496055099332482e+00);
    return sum;
}

//@ aj_erfc_polynomial_f64
/* log((2 a + 1) erfc(a)) + a^2 at x = (a - 2) / (a + 2). Weighted error: 4.0e-18. */
AJ_INLINE vf64 aj_erfc_polynomial_f64(vf64 x)
{
    vf64 sum = -9.9772744905287678e-08;
    sum = aj_mad_f64(sum, x, 3.8538715028361974e-07);
    sum = aj_mad_f64(sum, x, -8.0607271939746241e-07);
    sum = aj_mad_f64(sum, x, 1.5341139509084370e-06);
    sum = aj_mad_f64(sum, x, -1.7443961787035764e-06);
    sum = aj_mad_f64(sum, x, 1.6448405651525379e-06);
    sum = aj_mad_f64(sum, x, -6.9708940698256937e-06);
    sum = aj_mad_f64(sum, x, 1.3082391457277724e-05);
    sum = aj_mad_f64(sum, x, -9.0850929887560439e-06);
    sum = aj_mad_f64(sum, x, 3.1150559915166530e-05);
    sum = aj_mad_f64(sum, x, -8.6149313092796756e-05);
    sum = aj_mad_f64(sum, x, 6.8732943971505474e-05);
    sum = aj_mad_f64(sum, x, -1.1000106782925646e-04);
    sum = aj_mad_f64(sum, x, 5.0411713294585203e-04);
    sum = aj_mad_f64(sum, x, -6.9839627262675364e-04);
    sum = aj_mad_f64(sum, x, 4.4606528737156789e-04);
    sum = aj_mad_f64(sum, x, -2.2457669051335533e-03);
    sum = aj_mad_f64(sum, x, 6.3448982132160731e-03);
    sum = aj_mad_f64(sum, x, -6.0170664405326309e-03);
    sum = aj_mad_f64(sum, x, 6.7270614428435642e-03);
    sum = aj_mad_f64(sum, x, -4.2272689366410598e-02);
    sum = aj_mad_f64(sum, x, 1.1889561023117987e-01);
    sum = aj_mad_f64(sum, x, -1.3265669315809586e-01);
    sum = aj_mad_f64(sum, x, -7.2643223977656768e-02);
    sum = aj_mad_f64(sum, x, 2.4449664781746280e-01);
    return sum;
}

//@ aj_erfinv_polynomial_f64
/* erfinv(y) / y at x = w - 2, where w = -log(1 - y^2). Weighted error: 5.1e-17. */
AJ_INLINE vf64 aj_erfinv_polynomial_f64(vf64 x)
{
    vf64 sum = -3.5932153043323542e-19;
    sum = aj_mad_f64(sum, x, -6.0229564464963364e-18);
    sum = aj_mad_f64(sum, x, -2.6448308632349568e-17);
    sum = aj_mad_f64(sum, x, 3.8269911507903597e-16);
    sum = aj_mad_f64(sum, x, 1.1519832466035427e-15);
    sum = aj_mad_f64(sum, x, -2.0447798598651306e-14);
    sum = aj_mad_f64(sum, x, 1.7969998793639709e-14);
    sum = aj_mad_f64(sum, x, 8.4900908045925291e-13);
    sum = aj_mad_f64(sum, x, -4.3339159636629144e-12);
    sum = aj_mad_f64(sum, x, -2.1245132269432913e-11);
    sum = aj_mad_f64(sum, x, 2.9392577153203472e-10);
    sum = aj_mad_f64(sum, x, -2.5630937129802454e-10);
    sum = aj_mad_f64(sum, x, -1.2896054876700211e-08);
    sum = aj_mad_f64(sum, x, 6.9062125858630248e-08);
    sum = aj_mad_f64(sum, x, 3.1694289207685986e-07);
    sum = aj_mad_f64(sum, x, -4.8744706821207291e-06);
    sum = aj_mad_f64(sum, x, 7.5815503727401759e-06);
    sum = aj_mad_f64(sum, x, 2.1593778927230583e-04);
    sum = aj_mad_f64(sum, x, -1.6921483697705764e-03);
    sum = aj_mad_f64(sum, x, -1.9681435417800634e-03);
    sum = aj_mad_f64(sum, x, 2.4976806887075079e-01);
    sum = aj_mad_f64(sum, x, 1.3772152115148184e+00);
    return sum;
}

//@ aj_erfinv_near_polynomial_f64
/* erfinv(y) / (y sqrt(w)) - 1 at x = log(w) - 2.5. Weighted error: 1.3e-17. */
AJ_INLINE vf64 aj_erfinv_near_polynomial_f64(vf64 x)
{
    vf64 sum = 8.6335036065475323e-10;
    sum = aj_mad_f64(sum, x, 6.5537511420111786e-09);
    sum = aj_mad_f64(sum, x, 2.4650527975169109e-09);
    sum = aj_mad_f64(sum, x, -5.6055854978145629e-08);
    sum = aj_mad_f64(sum, x, -6.8243793360118773e-08);
    sum = aj_mad_f64(sum, x, 2.1441953270766549e-07);
    sum = aj_mad_f64(sum, x, 4.2172077087638188e-07);
    sum = aj_mad_f64(sum, x, -4.3829464854993732e-07);
    sum = aj_mad_f64(sum, x, -1.6925404992477113e-06);
    sum = aj_mad_f64(sum, x, 2.6718274445799706e-07);
    sum = aj_mad_f64(sum, x, 5.6690912767577868e-06);
    sum = aj_mad_f64(sum, x, 1.1879291740699398e-06);
    sum = aj_mad_f64(sum, x, -1.7431399785066671e-05);
    sum = aj_mad_f64(sum, x, -2.9744353636862143e-06);
    sum = aj_mad_f64(sum, x, 4.8695703919570095e-05);
    sum = aj_mad_f64(sum, x, -7.3370335204754293e-06);
    sum = aj_mad_f64(sum, x, -1.1530138921793157e-04);
    sum = aj_mad_f64(sum, x, 7.5844378747553151e-05);
    sum = aj_mad_f64(sum, x, 2.0273370485776707e-04);
    sum = aj_mad_f64(sum, x, -2.9586794528967364e-04);
    sum = aj_mad_f64(sum, x, -1.5600671087269687e-04);
    sum = aj_mad_f64(sum, x, 6.8510524914346344e-04);
    sum = aj_mad_f64(sum, x, -4.3924702916118749e-04);
    sum = aj_mad_f64(sum, x, -6.2427892119465238e-04);
    sum = aj_mad_f64(sum, x, 1.6233051298896203e-03);
    sum = aj_mad_f64(sum, x, -1.9598014636540814e-03);
    sum = aj_mad_f64(sum, x, 2.1118595270779683e-03);
    sum = aj_mad_f64(sum, x, -2.0725552608552140e-03);
    sum = aj_mad_f64(sum, x, -3.8953789679687964e-03);
    sum = aj_mad_f64(sum, x, 2.7229686472309753e-02);
    sum = aj_mad_f64(sum, x, -4.7154431068017449e-02);
    return sum;
}

//@ aj_erfinv_far_polynomial_f64
/* erfinv(y) / (y sqrt(w)) - 1 at x = log(w) - 5. Weighted error: 2.0e-17. */
AJ_INLINE vf64 aj_erfinv_far_polynomial_f64(vf64 x)
{
    vf64 sum = 1.6458174178425020e-15;
    sum = aj_mad_f64(sum, x, -9.3057287292170044e-15);
    sum = aj_mad_f64(sum, x, 1.5152604131916718e-14);
    sum = aj_mad_f64(sum, x, 8.9855410507190724e-14);
    sum = aj_mad_f64(sum, x, -1.3516411278196135e-12);
    sum = aj_mad_f64(sum, x, 1.0693431710141775e-11);
    sum = aj_mad_f64(sum, x, -5.7212504834479544e-11);
    sum = aj_mad_f64(sum, x, 1.7199587818002385e-10);
    sum = aj_mad_f64(sum, x, 4.7526383098475394e-10);
    sum = aj_mad_f64(sum, x, -1.2006368781006956e-08);
    sum = aj_mad_f64(sum, x, 1.0833333011310414e-07);
    sum = aj_mad_f64(sum, x, -6.5871204278362924e-07);
    sum = aj_mad_f64(sum, x, 2.6001898320778310e-06);
    sum = aj_mad_f64(sum, x, -2.3471314934060707e-06);
    sum = aj_mad_f64(sum, x, -5.6605961392827995e-05);
    sum = aj_mad_f64(sum, x, 5.0285655058537578e-04);
    sum = aj_mad_f64(sum, x, -2.3420721590393994e-03);
    sum = aj_mad_f64(sum, x, 6.3562568309008657e-03);
    sum = aj_mad_f64(sum, x, -8.0320468981635220e-03);
    return sum;
}
