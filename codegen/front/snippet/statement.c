/* The statements of a snippet. Assignments are statements here, so no expression changes a variable
 * but through a call. */
#include <string.h>

#include "codegen/front/snippet/translator.h"

static const char *statement(translator *t);

static const char *take_name(translator *t)
{
    if (t->next->kind != CXX_WORD)
        translator_refuse(t);
    return t->next++->text;
}

/* Each variable gets a name of its own, so that none hides another or a builtin. */
static const char *declare(translator *t, const char *name, bool is_lambda)
{
    cxx_variable made = {name, SPELL(t, "`%s#%u`", name, ++t->names_made), is_lambda};
    PUSH(t->memory, &t->visible, made);
    return made.spelling;
}

static const char *statements_until(translator *t, const char *closer)
{
    uint32_t visible_before = t->visible.count;
    text block = {.memory = t->memory};
    while (!translator_at(t, closer))
        text_printf(&block, "%s\n", statement(t));
    t->visible.count = visible_before;
    return text_string(&block);
}

static const char *braced_block(translator *t)
{
    translator_expect(t, "{");
    const char *block = statements_until(t, "}");
    t->next++;
    return block;
}

/* What follows the `[` of a lambda. It sees only its parameters. */
static void lambda(translator *t, const char *name)
{
    translator inner = *t;
    inner.visible.items = NULL;
    inner.visible.count = inner.visible.capacity = 0;
    inner.loop_step = NULL;
    translator_expect(&inner, "]");
    translator_expect(&inner, "(");
    text parameters = {.memory = t->memory};
    text conversions = {.memory = t->memory};
    for (unsigned i = 0; !translator_take(&inner, ")"); i++) {
        if (i)
            translator_expect(&inner, ",");
        const char *of = translate_type(&inner);
        if (!of)
            translator_refuse(&inner);
        text_printf(&parameters, "%sa%u", i ? ", " : "", i);
        text_printf(&conversions, "var %s = _c_as(%s, a%u)\n",
                    declare(&inner, take_name(&inner), false), of, i);
    }
    inner.result_type = translator_take(&inner, "->") ? translate_type(&inner) : NULL;
    const char *body = braced_block(&inner);
    if (inner.lambdas.length != t->lambdas.length)
        raise_error(AJ_ERR_UNSUPPORTED, "a lambda inside a lambda");

    t->next = inner.next;
    t->has_lazy_choice = inner.has_lazy_choice;
    text_printf(&t->lambdas, "func %s(%s) {\n%s%s}\n", declare(t, name, true),
                text_string(&parameters), text_string(&conversions), body);
}

/* `of` is NULL for `auto`. */
static const char *declaration(translator *t, const char *of)
{
    text out = {.memory = t->memory};
    do {
        const char *name = take_name(t);
        const char *first = NULL;
        if (of && translator_at(t, "(")) /* a constructor's arguments */
            translator_refuse(t);
        if (!translator_take(t, "="))
            first = of ? SPELL(t, "%s()", of) : NULL;
        else if (!of && translator_take(t, "["))
            lambda(t, name);
        else
            first = of ? SPELL(t, "_c_as(%s, %s)", of, translate_value(t)) : translate_value(t);
        if (first)
            text_printf(&out, "var %s = %s\n", declare(t, name, false), first);
    } while (translator_take(t, ","));
    return text_string(&out);
}

static const char *assignment(translator *t, cxx_value target, const char *given)
{
    if (!target.text)
        raise_error(AJ_ERR_UNSUPPORTED, "assigning a pointer");
    if (!target.scalar)
        return SPELL(t, "%s = _c_as(typeof(%s), %s)", target.text, target.text, given);

    text out = {.memory = t->memory};
    text_printf(&out, "static if true { let stored = _c_as(typeof(%s), %s)\n", target.text, given);
    for (unsigned k = 0; k < target.width; k++) {
        const char *element = translate_element(t, target, k);
        const char *part = target.width > 1 ? SPELL(t, "stored[%u]", k) : "stored";
        text_printf(&out, "%s = cast(%s, typeof(%s))\n", element, part, element);
    }
    text_puts(&out, "}");
    return text_string(&out);
}

/* Where no conversion stands in the way, adding to an element is kernel IR's own atomic update. */
static const char *update(translator *t, cxx_value target, const char *symbol, const char *operand)
{
    if (!target.leading || target.scalar || (symbol[0] != '+' && symbol[0] != '-'))
        return assignment(t, target, translate_operator(t, symbol, target.text, operand));
    const char *converted = translate_operator(t, symbol, target.text, "operand");
    return SPELL(t,
                 "static if true { let operand = %s; let own = typeof(%s)\n"
                 "static if typeof(%s) == own { %s %s= _c_as(own, operand) } else { %s } }",
                 operand, target.text, converted, target.text, symbol,
                 assignment(t, target, converted));
}

/* "+" for "++" or "+=", and so on; NULL for any other token. */
static const char *take_update(translator *t, bool *is_step)
{
    static const char *const updates[] = {
        "++", "--", "+=", "-=", "*=", "/=", "%=", "&=", "|=", "^=", "<<=", ">>="};
    *is_step = translator_at(t, "++") || translator_at(t, "--");
    for (size_t i = 0; i < COUNT_OF(updates); i++) {
        if (translator_take(t, updates[i]))
            return arena_strndup(t->memory, updates[i], strlen(updates[i]) - 1);
    }
    return NULL;
}

/* A declaration, an assignment or a call, without its semicolon. */
static const char *simple_statement(translator *t)
{
    (void)translator_take(t, "const");
    const cxx_token *start = t->next;
    bool is_auto = translator_take(t, "auto");
    const char *of = is_auto ? NULL : translate_type(t);
    if (is_auto || (of && !translator_at(t, "(")))
        return declaration(t, of);
    t->next = start;

    bool is_step = false;
    const char *symbol = take_update(t, &is_step);
    if (symbol && !is_step)
        raise_error(AJ_ERR_UNSUPPORTED, "'%s'", start->text);
    cxx_value target = translate_expression(t);
    if (!symbol && translator_take(t, "="))
        return assignment(t, target, translate_value(t));
    if (!target.text)
        translator_refuse(t);
    symbol = symbol ? symbol : take_update(t, &is_step);
    if (!symbol)
        return SPELL(t, "_ = %s", target.text);
    const char *operand = is_step ? "i32(1)" : translate_value(t);
    return update(t, target, symbol, operand);
}

static const char *condition(translator *t)
{
    translator_expect(t, "(");
    const char *tested = translate_value(t);
    translator_expect(t, ")");
    return tested;
}

static const char *if_statement(translator *t)
{
    const char *tested = condition(t);
    const char *taken = statement(t);
    const char *otherwise = translator_take(t, "else") ? statement(t) : "";
    return SPELL(t, "if %s {\n%s\n} else {\n%s\n}", tested, taken, otherwise);
}

static const char *loop(translator *t, const char *tested, const char *step)
{
    const char *outer_step = t->loop_step;
    t->loop_step = step;
    const char *body = statement(t);
    t->loop_step = outer_step;
    return SPELL(t, "while %s {\n%s\n%s\n}", tested, body, step);
}

static const char *for_statement(translator *t)
{
    uint32_t visible_before = t->visible.count;
    translator_expect(t, "(");
    const char *start = translator_at(t, ";") ? "" : simple_statement(t);
    translator_expect(t, ";");
    const char *tested = translator_at(t, ";") ? "true" : translate_value(t);
    translator_expect(t, ";");
    const char *step = translator_at(t, ")") ? "" : simple_statement(t);
    translator_expect(t, ")");
    const char *whole = SPELL(t, "%s\n%s", start, loop(t, tested, step));
    t->visible.count = visible_before;
    return whole;
}

static const char *return_statement(translator *t)
{
    if (translator_at(t, ";"))
        return "return";
    const char *given = translate_value(t);
    return t->result_type ? SPELL(t, "return _c_as(%s, %s)", t->result_type, given)
                          : SPELL(t, "return %s", given);
}

static const char *line_statement(translator *t)
{
    const char *written = "";
    if (translator_take(t, "return"))
        written = return_statement(t);
    else if (t->loop_step && translator_take(t, "break"))
        written = "break";
    else if (t->loop_step && translator_take(t, "continue"))
        written = SPELL(t, "%s\ncontinue", t->loop_step);
    else if (!translator_at(t, ";"))
        written = simple_statement(t);
    translator_expect(t, ";");
    return written;
}

static const char *statement(translator *t)
{
    translator_descend(t);
    const char *written = NULL;
    if (translator_at(t, "{"))
        written = braced_block(t);
    else if (translator_take(t, "if"))
        written = if_statement(t);
    else if (translator_take(t, "while"))
        written = loop(t, condition(t), "");
    else if (translator_take(t, "for"))
        written = for_statement(t);
    else
        written = line_statement(t);
    translator_ascend(t);
    return written;
}

const char *translate_body(translator *t)
{
    return statements_until(t, "");
}
