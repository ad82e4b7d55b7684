/* The types and expressions of a snippet. */
#include <string.h>

#include "codegen/front/intern.h"
#include "codegen/front/intrinsic.h"
#include "codegen/front/snippet/translator.h"

enum {
    DEEPEST_NESTING = 64
};

typedef struct {
    const char *name;
    const char *meaning;
} entry;

static const char *look_up(const entry *entries, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(entries[i].name, name) == 0)
            return entries[i].meaning;
    }
    return NULL;
}

#define LOOK_UP(entries, name) look_up(entries, COUNT_OF(entries), name)

void translator_refuse(const translator *t)
{
    if (t->next->kind == CXX_END)
        raise_error(AJ_ERR_UNSUPPORTED, "a statement that does not end");
    raise_error(AJ_ERR_UNSUPPORTED, "'%s'", t->next->text);
}

bool translator_at(const translator *t, const char *spelling)
{
    return strcmp(t->next->text, spelling) == 0;
}

bool translator_take(translator *t, const char *spelling)
{
    bool found = translator_at(t, spelling);
    t->next += found;
    return found;
}

void translator_expect(translator *t, const char *spelling)
{
    if (!translator_take(t, spelling))
        translator_refuse(t);
}

void translator_descend(translator *t)
{
    if (++t->depth > DEEPEST_NESTING)
        raise_error(AJ_ERR_UNSUPPORTED, "nesting over %d deep", DEEPEST_NESTING);
}

void translator_ascend(translator *t)
{
    t->depth--;
}

/* ---------------------------------------------------------------------------------------- types */

static const char *named_type(const char *name)
{
    static const entry types[] = {{"float", "f32"},    {"double", "f64"},   {"bool", "bool"},
                                  {"size_t", "u64"},   {"int8_t", "i8"},    {"int16_t", "i16"},
                                  {"int32_t", "i32"},  {"int64_t", "i64"},  {"uint8_t", "u8"},
                                  {"uint16_t", "u16"}, {"uint32_t", "u32"}, {"uint64_t", "u64"},
                                  {"float2", "vec2"},  {"float3", "vec3"},  {"float4", "vec4"},
                                  {"int2", "vec2i"},   {"int3", "vec3i"},   {"int4", "vec4i"}};
    return LOOK_UP(types, name);
}

static const char *warp_type(const char *name)
{
    static const entry types[] = {{"float16", "f16"}, {"float32", "f32"}, {"float64", "f64"},
                                  {"int8", "i8"},     {"int16", "i16"},   {"int32", "i32"},
                                  {"int64", "i64"},   {"uint8", "u8"},    {"uint16", "u16"},
                                  {"uint32", "u32"},  {"uint64", "u64"}};
    return intern_named(name) ? name : LOOK_UP(types, name);
}

static const char *integer_type(translator *t)
{
    bool is_unsigned = translator_take(t, "unsigned");
    bool has_sign = is_unsigned || translator_take(t, "signed");
    const char *bits = NULL;
    if (has_sign && translator_take(t, "char"))
        bits = "8";
    else if (translator_take(t, "short"))
        bits = "16";
    while (translator_take(t, "long"))
        bits = "64";
    if (!translator_take(t, "int") && !bits && !has_sign)
        return NULL;
    return SPELL(t, "%c%s", is_unsigned ? 'u' : 'i', bits ? bits : "32");
}

const char *translate_type(translator *t)
{
    const cxx_token *start = t->next;
    (void)translator_take(t, "const");
    const char *found = integer_type(t);
    if (!found) {
        bool is_warps = translator_take(t, "wp") && translator_take(t, "::");
        found = is_warps ? warp_type(t->next->text) : named_type(t->next->text);
        t->next = found ? t->next + 1 : start;
    }
    return found;
}

/* ------------------------------------------------------------------------------------- operands */

static const char *text_of(cxx_value given)
{
    if (!given.text)
        raise_error(AJ_ERR_UNSUPPORTED, "a pointer as a value");
    return given.text;
}

const char *translate_value(translator *t)
{
    return text_of(translate_expression(t));
}

static cxx_value plain(const char *spelling)
{
    return (cxx_value){.text = spelling};
}

static const char *real_literal(translator *t, const char *number, bool is_hex)
{
    size_t length = strlen(number);
    bool is_single = strchr("fF", number[length - 1]);
    length -= is_single;
    size_t mantissa = strcspn(number, is_hex ? "pP" : "eEfF");
    if (strchr("lL", number[length - 1]))
        translator_refuse(t);
    return SPELL(t, "%s(%s%.*s%s%.*s)", is_single ? "f32" : "f64", number[0] == '.' ? "0" : "",
                 (int)mantissa, number, number[mantissa - 1] == '.' ? "0" : "",
                 (int)(length - mantissa), number + mantissa);
}

static const char *literal(translator *t)
{
    const char *number = t->next->text;
    bool is_hex = number[0] == '0' && (number[1] == 'x' || number[1] == 'X');
    if (strpbrk(number, is_hex ? "pP" : ".eE"))
        return real_literal(t, number, is_hex);
    size_t digits = strcspn(number, "uUlL");
    if (number[0] == '0' && digits > 1 && !is_hex)
        translator_refuse(t);
    return SPELL(t, "_c_integer(%.*s, %d, %d, %d)", (int)digits, number, is_hex,
                 strpbrk(number, "uU") != NULL, strpbrk(number, "lL") != NULL);
}

/* A list in parentheses. With `last`, its last item goes there, and the result ends in a comma. */
static const char *argument_list(translator *t, const char **last)
{
    text list = {.memory = t->memory};
    const char *item = "";
    translator_expect(t, "(");
    while (!translator_take(t, ")")) {
        if (*item) {
            translator_expect(t, ",");
            text_printf(&list, "%s, ", item);
        }
        item = translate_value(t);
    }
    if (last)
        *last = item;
    else
        text_puts(&list, item);
    return text_string(&list);
}

static cxx_value element_of(translator *t, const char *leading, const char *last)
{
    t->hazards++;
    return (cxx_value){SPELL(t, "%s%s]", leading, last), leading, last, NULL, 1};
}

static cxx_value address_of(cxx_value element)
{
    if (!element.leading || !element.text)
        raise_error(AJ_ERR_UNSUPPORTED, "the address of a variable");
    element.text = NULL;
    return element;
}

/* A call of a function of math.h, the compiler or CUDA; NULL if it is none. */
static const char *c_function_call(translator *t, const char *name)
{
    static const entry math[] = {{"sqrt", "sqrt"},      {"cbrt", "cbrt"},
                                 {"fabs", "abs"},       {"floor", "floor"},
                                 {"ceil", "ceil"},      {"trunc", "trunc"},
                                 {"rint", "rint"},      {"round", "round"},
                                 {"exp", "exp"},        {"log", "log"},
                                 {"log2", "log2"},      {"log10", "log10"},
                                 {"sin", "sin"},        {"cos", "cos"},
                                 {"tan", "tan"},        {"asin", "_asin"},
                                 {"acos", "_acos"},     {"atan", "atan"},
                                 {"sinh", "sinh"},      {"cosh", "cosh"},
                                 {"tanh", "tanh"},      {"erf", "erf"},
                                 {"erfc", "erfc"},      {"atan2", "atan2"},
                                 {"pow", "pow"},        {"fmod", "mod"},
                                 {"fmin", "min"},       {"fmax", "max"},
                                 {"fma", "fma"},        {"copysign", "copysign"},
                                 {"ldexp", "_c_ldexp"}, {"nextafter", "_c_nextafter"}};
    static const entry others[] = {{"__fadd_rn", "_c_math(add, f32, "},
                                   {"__fsub_rn", "_c_math(sub, f32, "},
                                   {"__fmul_rn", "_c_math(mul, f32, "},
                                   {"__fdiv_rn", "_c_math(div, f32, "},
                                   {"__fmaf_rn", "_c_math(fma, f32, "},
                                   {"__fsqrt_rn", "_c_math(sqrt, f32, "},
                                   {"__frsqrt_rn", "_c_math(_c_rsqrt, f32, "},
                                   {"popcount", "_c_math(bit_count, u32, "},
                                   {"__popc", "_c_math(bit_count, u32, "},
                                   {"popcountll", "_c_math(bit_count, u64, "},
                                   {"__popcll", "_c_math(bit_count, u64, "},
                                   {"ctz", "_c_math(_c_ctz, u32, "},
                                   {"ctzll", "_c_math(_c_ctz, u64, "},
                                   {"clz", "_c_math(_c_clz, u32, "},
                                   {"__clz", "_c_math(_c_clz, u32, "},
                                   {"clzll", "_c_math(_c_clz, u64, "},
                                   {"__clzll", "_c_math(_c_clz, u64, "},
                                   {"__ffs", "_c_math(_c_ffs, u32, "},
                                   {"__ffsll", "_c_math(_c_ffs, u64, "},
                                   {"make_float2", "vec2("},
                                   {"make_float3", "vec3("},
                                   {"make_float4", "vec4("},
                                   {"WP_TILE_SYNC", "block_barrier("}};
    static const char prefix[] = "__builtin_";
    if (strncmp(name, prefix, strlen(prefix)) == 0)
        name += strlen(prefix);
    const char *opening = LOOK_UP(others, name);
    size_t length = strlen(name);
    bool is_single = !LOOK_UP(math, name) && length && name[length - 1] == 'f';
    const char *function = LOOK_UP(math, arena_strndup(t->memory, name, length - is_single));
    if (function)
        opening = SPELL(t, "_c_math(%s, %s, ", function, is_single ? "f32" : "f64");
    if (!opening)
        return NULL;
    t->hazards += translator_at(t, "WP_TILE_SYNC");
    t->next++;
    return SPELL(t, "%s%s)", opening, argument_list(t, NULL));
}

/* What follows `wp::`, other than a type. */
static cxx_value warp_call(translator *t)
{
    const char *name = t->next->text;
    bool is_address = strcmp(name, "address") == 0;
    bool is_element = is_address || strcmp(name, "index") == 0;
    if (name[0] == '_' || (!is_element && !library_find(name) && !intrinsic_find(name)))
        raise_error(AJ_ERR_UNSUPPORTED, "wp::%s", name);
    t->next++;
    t->hazards++;
    if (!is_element)
        return plain(SPELL(t, "%s(%s)", name, argument_list(t, NULL)));

    translator_expect(t, "(");
    const char *leading = SPELL(t, "%s[", translate_value(t));
    translator_expect(t, ",");
    const char *last = translate_value(t);
    for (; translator_take(t, ","); last = translate_value(t))
        leading = SPELL(t, "%s%s, ", leading, last);
    translator_expect(t, ")");
    cxx_value element = element_of(t, leading, last);
    return is_address ? address_of(element) : element;
}

/* What follows `static_cast` or `reinterpret_cast`. */
static cxx_value cxx_cast(translator *t, bool keeps_bits)
{
    translator_expect(t, "<");
    const char *to = translate_type(t);
    if (!to)
        translator_refuse(t);
    bool is_pointer = keeps_bits && translator_take(t, "*");
    if (keeps_bits && !is_pointer)
        translator_expect(t, "&");
    translator_expect(t, ">");
    translator_expect(t, "(");
    cxx_value given = translate_expression(t);
    translator_expect(t, ")");
    if (!is_pointer)
        return plain(keeps_bits ? SPELL(t, "cast(%s, %s)", text_of(given), to)
                                : SPELL(t, "%s(%s)", to, text_of(given)));
    const type *pointed = intern_named(to);
    if (given.text || pointed->kind == TYPE_MATRIX)
        raise_error(AJ_ERR_UNSUPPORTED, "this reinterpret_cast to a pointer");
    given.scalar = ir_type_name(pointed->scalar);
    given.width = pointed->leaf_count;
    return given;
}

static const cxx_variable *find_variable(const translator *t, const char *name)
{
    for (uint32_t i = t->visible.count; i-- > 0;) {
        if (strcmp(t->visible.items[i].name, name) == 0)
            return &t->visible.items[i];
    }
    return NULL;
}

static cxx_value primary(translator *t)
{
    static const entry constants[] = {
        {"true", "true"}, {"false", "false"}, {"INFINITY", "f32(inf)"}, {"NAN", "f32(nan)"}};
    const cxx_variable *variable = find_variable(t, t->next->text);
    const char *spelling = variable ? variable->spelling : LOOK_UP(constants, t->next->text);
    if (t->next->kind == CXX_NUMBER)
        spelling = literal(t);
    if (spelling) {
        t->next++;
        if (!variable || !variable->is_lambda)
            return plain(spelling);
        t->hazards++;
        return plain(SPELL(t, "%s(%s)", spelling, argument_list(t, NULL)));
    }
    if (translator_take(t, "(")) {
        cxx_value inner = translate_expression(t);
        translator_expect(t, ")");
        return inner;
    }
    if (translator_at(t, "static_cast") || translator_at(t, "reinterpret_cast"))
        return cxx_cast(t, t->next++->text[0] == 'r');
    const char *constructed = translate_type(t);
    if (constructed)
        return plain(SPELL(t, "%s(%s)", constructed, argument_list(t, NULL)));
    if (translator_take(t, "wp") && translator_take(t, "::"))
        return warp_call(t);
    (void)translator_take(t, "std");
    (void)translator_take(t, "::");
    const char *called = c_function_call(t, t->next->text);
    if (!called)
        translator_refuse(t);
    return plain(called);
}

static cxx_value member_of(translator *t, const char *owner)
{
    if (t->next->kind != CXX_WORD)
        translator_refuse(t);
    const char *name = t->next++->text;
    if (strcmp(name, "data") != 0 || !translator_take(t, "("))
        return plain(SPELL(t, "%s.`%s`", owner, name));
    translator_expect(t, "wp");
    translator_expect(t, "::");
    translator_expect(t, "tile_coord");
    const char *last = NULL;
    const char *others = argument_list(t, &last);
    translator_expect(t, ")");
    return element_of(t, SPELL(t, "%s[%s", owner, others), last);
}

static cxx_value postfix(translator *t)
{
    cxx_value result = primary(t);
    for (;;) {
        if (translator_take(t, ".")) {
            result = member_of(t, text_of(result));
        } else if (translator_take(t, "[")) {
            result = element_of(t, SPELL(t, "%s[", text_of(result)),
                                SPELL(t, "_c_index(%s)", translate_value(t)));
            translator_expect(t, "]");
        } else {
            return result;
        }
    }
}

const char *translate_element(const translator *t, cxx_value address, unsigned k)
{
    return SPELL(t, "%s%s + %u]", address.leading, address.last, k);
}

static cxx_value pointed_to(translator *t, cxx_value address)
{
    if (address.text)
        raise_error(AJ_ERR_UNSUPPORTED, "'*' on what is not an element's address");
    if (!address.scalar)
        return element_of(t, address.leading, address.last);
    text parts = {.memory = t->memory};
    for (unsigned k = 0; k < address.width; k++)
        text_printf(&parts, "%scast(%s, %s)", k ? ", " : "", translate_element(t, address, k),
                    address.scalar);
    address.text = SPELL(t, "%s(%s)", address.width > 1 ? "vector" : "", text_string(&parts));
    return address;
}

/* The type of a cast such as `(float)`; NULL, with nothing taken, if none is here. */
static const char *cast_type(translator *t)
{
    const cxx_token *start = t->next;
    const char *to = translator_take(t, "(") ? translate_type(t) : NULL;
    if (to && translator_take(t, ")"))
        return to;
    t->next = start;
    return NULL;
}

static cxx_value unary(translator *t)
{
    static const entry operators[] = {
        {"-", "(-_c_promote("}, {"+", "(_c_promote("}, {"~", "(~_c_promote("}, {"!", "(not ("}};
    translator_descend(t);
    const char *opening = LOOK_UP(operators, t->next->text);
    t->next += opening != NULL;
    const char *to = opening ? NULL : cast_type(t);
    cxx_value result;
    if (opening || to)
        result = plain(SPELL(t, "%s%s%s))", to ? to : opening, to ? "((" : "", text_of(unary(t))));
    else if (translator_take(t, "&"))
        result = address_of(unary(t));
    else if (translator_take(t, "*"))
        result = pointed_to(t, unary(t));
    else
        result = postfix(t);
    translator_ascend(t);
    return result;
}

/* ------------------------------------------------------------------------------------ operators */

typedef struct {
    const char *symbol;
    unsigned precedence;
    const char *opening; /* NULL if kernel IR has the symbol */
} binary_operator;

static const binary_operator *find_operator(const char *symbol)
{
    static const binary_operator operators[] = {{"||", 1, NULL},
                                                {"&&", 2, NULL},
                                                {"|", 3, "_c_apply(bit_or, "},
                                                {"^", 4, "_c_apply(bit_xor, "},
                                                {"&", 5, "_c_apply(bit_and, "},
                                                {"==", 6, "_c_apply(_c_equal, "},
                                                {"!=", 6, "not _c_apply(_c_equal, "},
                                                {"<", 7, "_c_apply(_c_less, "},
                                                {"<=", 7, "_c_apply(_c_at_most, "},
                                                {">", 7, "_c_apply(_c_greater, "},
                                                {">=", 7, "_c_apply(_c_at_least, "},
                                                {"<<", 8, "_c_shift(lshift, "},
                                                {">>", 8, "_c_shift(rshift, "},
                                                {"+", 9, "_c_apply(add, "},
                                                {"-", 9, "_c_apply(sub, "},
                                                {"*", 10, "_c_apply(mul, "},
                                                {"/", 10, "_c_apply(div, "},
                                                {"%", 10, "_c_apply(mod, "}};
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (strcmp(operators[i].symbol, symbol) == 0)
            return &operators[i];
    }
    return NULL;
}

const char *translate_operator(translator *t, const char *symbol, const char *left,
                               const char *right)
{
    const char *opening = find_operator(symbol)->opening;
    t->hazards += symbol[0] == '/' || symbol[0] == '%';
    return opening ? SPELL(t, "(%s%s, %s))", opening, left, right)
                   : SPELL(t, "(%s %s %s)", left, symbol, right);
}

static cxx_value binary(translator *t, unsigned loosest)
{
    cxx_value left = unary(t);
    for (const binary_operator *op;
         (op = find_operator(t->next->text)) && op->precedence >= loosest;) {
        t->next++;
        const char *right = text_of(binary(t, op->precedence + 1));
        left = plain(translate_operator(t, op->symbol, text_of(left), right));
    }
    return left;
}

cxx_value translate_expression(translator *t)
{
    cxx_value first = binary(t, 1);
    if (!translator_take(t, "?"))
        return first;
    translator_descend(t);
    uint32_t hazards_before = t->hazards;
    const char *chosen = translate_value(t);
    translator_expect(t, ":");
    const char *other = translate_value(t);
    translator_ascend(t);
    if (t->hazards == hazards_before)
        return plain(SPELL(t, "_c_choose(%s, %s, %s)", text_of(first), chosen, other));
    t->has_lazy_choice = true;
    return plain(SPELL(t, "(%s if %s else %s)", chosen, text_of(first), other));
}
