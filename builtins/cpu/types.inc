/* What every CPU kernel starts with. The emitter first defines AJ_LANES, the threads per vector,
 * and AJ_REGISTER, the bytes in one of the target's vector registers. */

//@ aj_types
typedef char i8; /* comparisons give vectors of plain char, so the compiler is told to sign it */
typedef short i16;
typedef int i32;
typedef long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long u64;
typedef u16 f16, bf16;
typedef float f32;
typedef double f64;
typedef _Bool bool;

/* A scalar converts to these implicitly, by filling every lane. A cast between two of them keeps
 * the bits. A comparison gives a mask: signed integers of the same size, each 0 or -1. */
#define AJ_VECTOR __attribute__((ext_vector_type(AJ_LANES)))
typedef i8 vi8 AJ_VECTOR;
typedef i16 vi16 AJ_VECTOR;
typedef i32 vi32 AJ_VECTOR;
typedef i64 vi64 AJ_VECTOR;
typedef u8 vu8 AJ_VECTOR;
typedef u16 vu16 AJ_VECTOR;
typedef u32 vu32 AJ_VECTOR;
typedef u64 vu64 AJ_VECTOR;
typedef f32 vf32 AJ_VECTOR;
typedef f64 vf64 AJ_VECTOR;
typedef vu16 vf16, vbf16;
typedef vi32 vbool;

/* Converts each lane's value, as a C cast would. */
#define AJ_CONVERT(type, a) __builtin_convertvector(a, type)

#define AJ_SHUFFLE __builtin_shufflevector
#define AJ_RARELY(condition) __builtin_expect(condition, 0)
#define AJ_USUALLY(condition) __builtin_expect(condition, 1)

#define AJ_INLINE static inline __attribute__((always_inline))
#define AJ_COLD static __attribute__((noinline, cold))

/* Large functions, which a kernel that calls many of them keeps out of line. */
#ifndef AJ_MATH
#define AJ_MATH AJ_INLINE
#endif

/* Likewise for conversions of f16. */
#ifndef AJ_HALF
#define AJ_HALF AJ_INLINE
#endif

/* Likewise for masked accesses that the target has no instruction for. */
#ifndef AJ_EMULATED
#define AJ_EMULATED AJ_INLINE
#endif

#if defined(__FMA__) || defined(__aarch64__)
#define AJ_HAS_FMA 1
#else
#define AJ_HAS_FMA 0
#endif

//@ aj_$T_from_bits for f32 f64
#define aj_$T_from_bits(bits) __builtin_bit_cast($T, ($U)(bits))

//@ aj_each_part
/* Runs `statement` for each register that a vector of `type` fills. */
#if AJ_LANES * 8 <= 4 * AJ_REGISTER
#define aj_each_part(type, statement) do { AJ_FOUR_PARTS(type, 0, statement) } while (0)
#else
#define aj_each_part(type, statement) \
    do { AJ_FOUR_PARTS(type, 0, statement) AJ_FOUR_PARTS(type, 4, statement) } while (0)
#endif
#define AJ_FOUR_PARTS(type, first, statement) \
    AJ_PART(type, (first + 0), statement)     \
    AJ_PART(type, (first + 1), statement)     \
    AJ_PART(type, (first + 2), statement)     \
    AJ_PART(type, (first + 3), statement)
#define AJ_PART(type, number, statement)       \
    if (number * AJ_REGISTER < sizeof(type)) { \
        enum { part = number };                \
        statement;                             \
    }

//@ aj_register_$T aj_part_$T for i32 i64 f32 f64
typedef $T aj_register_$T __attribute__((vector_size(AJ_REGISTER), may_alias));
#define aj_part_$T(vector) ((aj_register_$T *)&(vector))[part]

//@ aj_intrinsic_$T for f32 f64
/* Names one of LLVM's operations on a register. Every version of Clang has these, on every target,
 * and they need no header. */
#if AJ_REGISTER * 8 / $N == 2
#define aj_intrinsic_$T(name) __asm__("llvm." name ".v2$T")
#elif AJ_REGISTER * 8 / $N == 4
#define aj_intrinsic_$T(name) __asm__("llvm." name ".v4$T")
#elif AJ_REGISTER * 8 / $N == 8
#define aj_intrinsic_$T(name) __asm__("llvm." name ".v8$T")
#else
#define aj_intrinsic_$T(name) __asm__("llvm." name ".v16$T")
#endif
