/* The specification has one formula for each range of sizes. Its shifts, and its offsets into the
 * secret, mean nothing by themselves. */
#include "support/hash.h"

#include <string.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

// NOLINTBEGIN(readability-magic-numbers)

enum {
    LANES = 8,
    STRIPE_BYTES = LANES * sizeof(uint64_t),
    SECRET_BYTES = 192,
    BLOCK_STRIPES = 16,
    BLOCK_BYTES = BLOCK_STRIPES * STRIPE_BYTES
};

static const uint32_t PRIME32[] = {0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D};
static const uint64_t PRIME64[] = {0x9E3779B185EBCA87, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9,
                                   0x85EBCA77C2B2AE63, 0x27D4EB2F165667C5};
static const uint8_t SECRET[SECRET_BYTES] = {
    0xb8, 0xfe, 0x6c, 0x39, 0x23, 0xa4, 0x4b, 0xbe, 0x7c, 0x01, 0x81, 0x2c, 0xf7, 0x21, 0xad, 0x1c,
    0xde, 0xd4, 0x6d, 0xe9, 0x83, 0x90, 0x97, 0xdb, 0x72, 0x40, 0xa4, 0xa4, 0xb7, 0xb3, 0x67, 0x1f,
    0xcb, 0x79, 0xe6, 0x4e, 0xcc, 0xc0, 0xe5, 0x78, 0x82, 0x5a, 0xd0, 0x7d, 0xcc, 0xff, 0x72, 0x21,
    0xb8, 0x08, 0x46, 0x74, 0xf7, 0x43, 0x24, 0x8e, 0xe0, 0x35, 0x90, 0xe6, 0x81, 0x3a, 0x26, 0x4c,
    0x3c, 0x28, 0x52, 0xbb, 0x91, 0xc3, 0x00, 0xcb, 0x88, 0xd0, 0x65, 0x8b, 0x1b, 0x53, 0x2e, 0xa3,
    0x71, 0x64, 0x48, 0x97, 0xa2, 0x0d, 0xf9, 0x4e, 0x38, 0x19, 0xef, 0x46, 0xa9, 0xde, 0xac, 0xd8,
    0xa8, 0xfa, 0x76, 0x3f, 0xe3, 0x9c, 0x34, 0x3f, 0xf9, 0xdc, 0xbb, 0xc7, 0xc7, 0x0b, 0x4f, 0x1d,
    0x8a, 0x51, 0xe0, 0x4b, 0xcd, 0xb4, 0x59, 0x31, 0xc8, 0x9f, 0x7e, 0xc9, 0xd9, 0x78, 0x73, 0x64,
    0xea, 0xc5, 0xac, 0x83, 0x34, 0xd3, 0xeb, 0xc3, 0xc5, 0x81, 0xa0, 0xff, 0xfa, 0x13, 0x63, 0xeb,
    0x17, 0x0d, 0xdd, 0x51, 0xb7, 0xf0, 0xda, 0x49, 0xd3, 0x16, 0x55, 0x26, 0x29, 0xd4, 0x68, 0x9e,
    0x2b, 0x16, 0xbe, 0x58, 0x7d, 0x47, 0xa1, 0xfc, 0x8f, 0xf8, 0xb8, 0xd1, 0x7a, 0xd0, 0x31, 0xce,
    0x45, 0xcb, 0x3a, 0x8f, 0x95, 0x16, 0x04, 0x28, 0xaf, 0xd7, 0xfb, 0xca, 0xbb, 0x4b, 0x40, 0x7e,
};

/* Both of our architectures are little-endian. */
static uint64_t read64(const uint8_t *at)
{
    uint64_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static uint64_t read32(const uint8_t *at)
{
    uint32_t word;
    memcpy(&word, at, sizeof word);
    return word;
}

static uint64_t key_at(size_t offset)
{
    return read64(SECRET + offset) ^ read64(SECRET + offset + 8);
}

static hash128 multiply(uint64_t a, uint64_t b)
{
    __uint128_t product = (__uint128_t)a * b;
    return (hash128){(uint64_t)(product >> 64), (uint64_t)product};
}

/* Multiplies two words, each masked by the secret, and folds the product's halves together. */
static uint64_t fold(const uint8_t *words, const uint8_t *secret)
{
    hash128 product =
        multiply(read64(words) ^ read64(secret), read64(words + 8) ^ read64(secret + 8));
    return product.high ^ product.low;
}

static uint64_t avalanche(uint64_t bits)
{
    bits = (bits ^ bits >> 37) * 0x165667919E3779F9;
    return bits ^ bits >> 32;
}

static uint64_t strong_avalanche(uint64_t bits)
{
    bits = (bits ^ bits >> 33) * PRIME64[1];
    bits = (bits ^ bits >> 29) * PRIME64[2];
    return bits ^ bits >> 32;
}

static hash128 hash_up_to_3(const uint8_t *in, size_t size)
{
    uint32_t low = (uint32_t)in[size / 2] << 24 | in[0] << 16 | (uint32_t)size << 8 | in[size - 1];
    uint32_t high = __builtin_bswap32(low);
    high = high << 13 | high >> 19;
    return (hash128){strong_avalanche(high ^ read32(SECRET + 8) ^ read32(SECRET + 12)),
                     strong_avalanche(low ^ read32(SECRET) ^ read32(SECRET + 4))};
}

static hash128 hash_up_to_8(const uint8_t *in, size_t size)
{
    uint64_t word = read32(in) | read32(in + size - 4) << 32;
    hash128 mixed = multiply(word ^ key_at(16), PRIME64[0] + 4 * size);
    uint64_t high = mixed.high + 2 * mixed.low;
    uint64_t low = mixed.low ^ high >> 3;
    low = (low ^ low >> 35) * 0x9FB21C651E98DF25;
    return (hash128){avalanche(high), low ^ low >> 28};
}

static hash128 hash_up_to_16(const uint8_t *in, size_t size)
{
    uint64_t last = read64(in + size - 8);
    hash128 mixed = multiply(read64(in) ^ last ^ key_at(32), PRIME64[0]);
    last ^= key_at(48);
    mixed.high += last + (last & UINT32_MAX) * (PRIME32[1] - 1);
    mixed.low += (uint64_t)(size - 1) << 54;
    hash128 product = multiply(mixed.low ^ __builtin_bswap64(mixed.high), PRIME64[1]);
    return (hash128){avalanche(product.high + mixed.high * PRIME64[1]), avalanche(product.low)};
}

/* Takes in 16 bytes from each of `a` and `b`. */
static hash128 mix_pair(hash128 sum, const uint8_t *a, const uint8_t *b, const uint8_t *secret)
{
    return (hash128){(sum.high + fold(b, secret + 16)) ^ (read64(a) + read64(a + 8)),
                     (sum.low + fold(a, secret)) ^ (read64(b) + read64(b + 8))};
}

static hash128 hash_up_to_240(const uint8_t *in, size_t size)
{
    const uint8_t *end = in + size;
    hash128 sum = {.low = size * PRIME64[0]};
    if (size <= 128) {
        for (size_t i = (size + 31) / 32; i--;)
            sum = mix_pair(sum, in + 16 * i, end - 16 * (i + 1), SECRET + 32 * i);
    } else {
        for (size_t at = 0; at < 128; at += 32)
            sum = mix_pair(sum, in + at, in + at + 16, SECRET + at);
        sum = (hash128){avalanche(sum.high), avalanche(sum.low)};
        for (size_t at = 128; at + 32 <= size; at += 32)
            sum = mix_pair(sum, in + at, in + at + 16, SECRET + at - 125);
        sum = mix_pair(sum, end - 16, end - 32, SECRET + 103);
    }
    uint64_t high = sum.low * PRIME64[0] + sum.high * PRIME64[3] + size * PRIME64[1];
    return (hash128){0 - avalanche(high), avalanche(sum.low + sum.high)};
}

/* Tapes take checksums of whole arrays, so the long form works on two lanes at once. */
typedef uint64_t lane_pair __attribute__((vector_size(16)));

static lane_pair read_pair(const uint8_t *at)
{
    lane_pair pair;
    memcpy(&pair, at, sizeof pair);
    return pair;
}

static lane_pair multiply_halves(lane_pair words)
{
#ifdef __SSE2__
    return (lane_pair)_mm_mul_epu32((__m128i)words, (__m128i)(words >> 32));
#else
    return (words & UINT32_MAX) * (words >> 32);
#endif
}

static inline void add_stripes(lane_pair *sums, const uint8_t *in, size_t count,
                               const uint8_t *secret)
{
    for (; count--; in += STRIPE_BYTES, secret += 8) {
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES / 2; i++) {
            lane_pair words = read_pair(in + 16 * i);
            sums[i] += (lane_pair){words[1], words[0]};
            sums[i] += multiply_halves(words ^ read_pair(secret + 16 * i));
        }
    }
}

static uint64_t merge_lanes(const lane_pair *sums, const uint8_t *secret, uint64_t merged)
{
    for (size_t i = 0; i < LANES / 2; i++)
        merged += fold((const uint8_t *)&sums[i], secret + 16 * i);
    return avalanche(merged);
}

static hash128 hash_long(const uint8_t *in, size_t size)
{
    lane_pair sums[] = {{PRIME32[2], PRIME64[0]},
                        {PRIME64[1], PRIME64[2]},
                        {PRIME64[3], PRIME32[1]},
                        {PRIME64[4], PRIME32[0]}};
    const uint8_t *last_secret = SECRET + SECRET_BYTES - STRIPE_BYTES;
    size_t left = size;
    for (; left > BLOCK_BYTES; left -= BLOCK_BYTES, in += BLOCK_BYTES) {
        add_stripes(sums, in, BLOCK_STRIPES, SECRET);
#pragma GCC unroll 4
        for (size_t i = 0; i < LANES / 2; i++)
            sums[i] = (sums[i] ^ sums[i] >> 47 ^ read_pair(last_secret + 16 * i)) * PRIME32[0];
    }
    add_stripes(sums, in, (left - 1) / STRIPE_BYTES, SECRET);
    add_stripes(sums, in + left - STRIPE_BYTES, 1, last_secret - 7);
    return (hash128){merge_lanes(sums, last_secret - 11, ~(size * PRIME64[1])),
                     merge_lanes(sums, SECRET + 11, size * PRIME64[0])};
}

hash128 hash_of(const void *data, size_t size)
{
    if (size == 0)
        return (hash128){strong_avalanche(key_at(80)), strong_avalanche(key_at(64))};
    if (size <= 3)
        return hash_up_to_3(data, size);
    if (size <= 8)
        return hash_up_to_8(data, size);
    if (size <= 16)
        return hash_up_to_16(data, size);
    return size <= 240 ? hash_up_to_240(data, size) : hash_long(data, size);
}

// NOLINTEND(readability-magic-numbers)

hash128 hash_after(hash128 so_far, const void *data, size_t size)
{
    hash128 both[] = {so_far, hash_of(data, size)};
    return hash_of(both, sizeof both);
}
