#include "codegen/front/habits.h"

#include <string.h>

#include "codegen/front/scope.h"
#include "support/suggest.h"

enum {
    SHORTEST_SUSPECT = 4, /* shorter names are often a letter apart on purpose */
    MOST_TYPOS = 2
};

/* Whether a `;` comes before the bracket that `ahead` has just passed closes. */
static bool has_semicolon_inside(lexer ahead)
{
    for (uint32_t depth = 1; depth;) {
        token next = lexer_next(&ahead);
        if (next.kind == TOKEN_END || token_is(&next, ";"))
            return next.kind != TOKEN_END;
        depth += (uint32_t)token_is(&next, "(") - (uint32_t)token_is(&next, ")");
    }
    return false;
}

static bool is_c_type(const token *word)
{
    static const char *const types[] = {"auto", "bool", "double", "float", "int",  "f32",
                                        "f64",  "i32",  "u32",    "vec2",  "vec3", "mat33"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        if (token_is(word, types[i]))
            return true;
    }
    return false;
}

void refuse_c_statement(const parser *p)
{
    const token *first = &p->current;
    if (first->loc.in_python || first->kind != TOKEN_WORD)
        return;
    lexer ahead = *p->in;
    token second = lexer_next(&ahead);
    if (token_is(first, "for") && token_is(&second, "(") && has_semicolon_inside(ahead))
        raise_at(AJ_ERR_SOURCE, &first->loc,
                 "there is no 'for (;;)'; write 'for i in 0..n { }', "
                 "'for i in range(start, stop, step) { }' or 'while true { }'");
    if (!parser_at_name(p) || second.after_newline)
        return;

    if (is_c_type(first) && second.kind == TOKEN_WORD && !lexer_is_keyword(second.text))
        raise_at(AJ_ERR_SOURCE, &first->loc,
                 "a variable is declared as 'var %s = value', or with 'let' if it never changes",
                 second.text);
    if ((token_is(&second, "+") || token_is(&second, "-")) && *ahead.next == second.text[0])
        raise_at(AJ_ERR_SOURCE, &second.loc, "there is no '%s%s'; write '%s %s= 1'", second.text,
                 second.text, first->text, second.text);
}

/* Such as `force_x` and `force_y`, or `edge`, `edge1` and `edge2`. */
static bool are_of_one_series(const char *a, const char *b)
{
    while (*a && *a == *b) {
        a++;
        b++;
    }
    return !a[strspn(a, "0123456789_xyzw")] && !b[strspn(b, "0123456789_xyzw")];
}

void refuse_misspelt_target(lowering *l, const node *name, const value *given)
{
    if (name->kind != NODE_NAME || name->loc.in_python || lowering_in_library(l) ||
        scope_find(l, name->text))
        return;
    const name_uses *uses = table_get(&l->frame->function->uses, name->text);
    if (!uses || uses->reads || name->text[0] == '_' || strlen(name->text) < SHORTEST_SUSPECT)
        return;

    suggestion search = {.wanted = name->text};
    for (uint32_t i = 0; i < l->frame->ever_declared.count; i++) {
        const binding *other = scope_find(l, l->frame->ever_declared.items[i]);
        if (other && other->place.type && value_fits(l, given, other->place.type) &&
            !are_of_one_series(name->text, other->name))
            suggestion_offer(&search, other->name);
    }
    if (!search.best || search.distance > MOST_TYPOS)
        return;
    lowering_at(l, &name->loc);
    lower_error(l,
                "this makes a variable '%s' that nothing reads; did you mean '%s'? If not, declare "
                "it with 'let' or 'var'",
                name->text, search.best);
}
