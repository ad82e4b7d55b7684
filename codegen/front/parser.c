/* The parser's view of the tokens, and the grammar of declarations. */
#include "codegen/front/parser.h"

#include <string.h>

enum {
    DEEPEST_NESTING = 256
};

const operator_info syntax_operators[OPERATOR_COUNT] = {
#define OPERATOR(id, symbol, precedence, function, op) \
    {symbol, function, PRECEDENCE_##precedence, IR_##op},
#include "codegen/front/operators.def"
#undef OPERATOR
};

parser parser_start(lexer *in)
{
    parser p = {.in = in, .memory = in->memory};
    parser_advance(&p);
    return p;
}

void parser_advance(parser *p)
{
    p->before_current = *p->in;
    p->current = lexer_next(p->in);
}

token parser_peek(const parser *p)
{
    lexer ahead = *p->in;
    return lexer_next(&ahead);
}

bool token_is(const token *t, const char *spelling)
{
    return (t->kind == TOKEN_WORD || t->kind == TOKEN_SYMBOL) && t->text[0] == spelling[0] &&
           strcmp(t->text, spelling) == 0;
}

bool parser_at(const parser *p, const char *spelling)
{
    return token_is(&p->current, spelling);
}

bool parser_accept(parser *p, const char *spelling)
{
    if (!parser_at(p, spelling))
        return false;
    parser_advance(p);
    return true;
}

void parser_expected(const parser *p, const char *what)
{
    const token *found = &p->current;
    if (found->kind == TOKEN_WORD || found->kind == TOKEN_QUOTED || found->kind == TOKEN_SYMBOL)
        raise_at(AJ_ERR_SOURCE, &found->loc, "expected %s, not '%s'", what, found->text);
    raise_at(AJ_ERR_SOURCE, &found->loc, "expected %s, not %s", what,
             found->kind == TOKEN_STRING ? "a string" : found->text);
}

void parser_expect(parser *p, const char *spelling)
{
    if (!parser_accept(p, spelling))
        parser_expected(p, arena_printf(p->memory, "'%s'", spelling));
}

bool parser_at_name(const parser *p)
{
    return p->current.kind == TOKEN_QUOTED ||
           (p->current.kind == TOKEN_WORD && !lexer_is_keyword(p->current.text));
}

const char *parser_expect_name(parser *p)
{
    const char *name = p->current.text;
    if (p->current.kind == TOKEN_WORD && !parser_at_name(p))
        raise_at(AJ_ERR_SOURCE, &p->current.loc, "'%s' is a keyword; as a name, write `%s`", name,
                 name);
    if (!parser_at_name(p))
        parser_expected(p, "a name");
    parser_advance(p);
    return name;
}

bool parser_on_same_line(const parser *p)
{
    return p->open_brackets || !p->current.after_newline;
}

void parser_descend(parser *p)
{
    if (++p->depth > DEEPEST_NESTING)
        raise_at(AJ_ERR_SOURCE, &p->current.loc,
                 "this is nested over %d deep; move a part into a variable or function",
                 DEEPEST_NESTING);
}

void parser_ascend(parser *p)
{
    p->depth--;
}

node *parser_node(parser *p, node_kind kind)
{
    node *made = NEW(p->memory, node);
    made->kind = kind;
    made->loc = p->current.loc;
    return made;
}

name_uses *parser_uses_of(parser *p, const node *target)
{
    while (target->kind == NODE_INDEX || target->kind == NODE_FIELD)
        target = target->left;
    if (target->kind != NODE_NAME || !p->uses)
        return NULL;

    name_uses *uses = table_get(p->uses, target->text);
    if (!uses) {
        uses = NEW(p->memory, name_uses);
        table_set(p->memory, p->uses, target->text, uses);
    }
    return uses;
}

static void parse_parameter(parser *p, declaration *function, table *seen)
{
    parameter param = {.is_inout = parser_accept(p, "inout")};
    param.is_variadic = !param.is_inout && parser_accept(p, "*");
    source_loc loc = p->current.loc;
    param.name = parser_expect_name(p);
    if (table_get(seen, param.name))
        raise_at(AJ_ERR_SOURCE, &loc, "two parameters are named '%s'", param.name);
    table_set(p->memory, seen, param.name, function);

    if (!param.is_variadic && parser_accept(p, ":"))
        param.pattern = parse_postfix(p);
    if (!param.is_variadic && !param.is_inout && parser_accept(p, "="))
        param.fallback = parse_expression(p);
    if (function->kind == DECLARATION_KERNEL &&
        (param.is_inout || param.is_variadic || param.fallback))
        raise_at(AJ_ERR_SOURCE, &loc,
                 "a kernel's parameter cannot be inout, starred or have a default");
    PUSH(p->memory, &function->params, param);
}

static void parse_parameters(parser *p, declaration *function)
{
    table seen = {0};
    parser_expect(p, "(");
    p->open_brackets++;
    while (!parser_at(p, ")")) {
        parse_parameter(p, function, &seen);
        if (!parser_accept(p, ","))
            break;
    }
    p->open_brackets--;
    parser_expect(p, ")");
}

static const node *parse_constraint(parser *p)
{
    token next = parser_peek(p);
    if (!token_is(&next, ":"))
        return parse_expression(p);
    node *constraint = parser_node(p, NODE_NAMED);
    constraint->text = parser_expect_name(p);
    parser_advance(p);
    constraint->left = parse_postfix(p);
    return constraint;
}

static const node *parse_native_body(parser *p)
{
    if (p->current.kind != TOKEN_STRING)
        parser_expected(p, "the C code, as a string");
    node *block = parser_node(p, NODE_BLOCK);
    node *code = parser_node(p, NODE_NATIVE);
    code->text = p->current.text;
    parser_advance(p);
    PUSH(p->memory, &block->items, code);
    return block;
}

static void parse_function(parser *p, declaration *function, bool is_native)
{
    function->loc = p->current.loc;
    function->name = parser_expect_name(p);
    parse_parameters(p, function);
    if (function->kind == DECLARATION_KERNEL && parser_at(p, "->"))
        raise_at(AJ_ERR_SOURCE, &p->current.loc, "a kernel returns nothing; write to an array");
    if (parser_accept(p, "->"))
        function->result = parse_postfix(p);
    if (parser_accept(p, "where")) {
        do {
            const node *constraint = parse_constraint(p);
            PUSH(p->memory, &function->constraints, constraint);
        } while (parser_accept(p, ","));
    }
    if (function->kind == DECLARATION_KERNEL && parser_accept(p, "options"))
        function->options = parse_arguments(p);
    p->uses = &function->uses;
    function->body = is_native ? parse_native_body(p) : parse_block(p);
}

static void parse_constant(parser *p, declaration *constant)
{
    constant->loc = p->current.loc;
    constant->name = parser_expect_name(p);
    if (parser_accept(p, ":"))
        constant->result = parse_postfix(p);
    parser_expect(p, "=");
    constant->body = parse_expressions(p);
}

static declaration_kind parse_function_kind(parser *p)
{
    if (parser_accept(p, "kernel"))
        return DECLARATION_KERNEL;
    if (parser_accept(p, "func"))
        return DECLARATION_FUNC;
    if (parser_at(p, "import"))
        raise_at(AJ_ERR_SOURCE, &p->current.loc,
                 "an import belongs at the top of a file that aj_module_load() or Module.load() "
                 "reads; text has no folder to import from");
    if (!parser_at(p, "grad") && !parser_at(p, "replay"))
        parser_expected(p, "'kernel', 'func', 'struct' or 'const'");
    declaration_kind kind = parser_at(p, "grad") ? DECLARATION_GRAD : DECLARATION_REPLAY;
    parser_advance(p);
    parser_expect(p, "func");
    return kind;
}

declaration *parse_declaration(lexer *in)
{
    parser p = parser_start(in);
    while (parser_at(&p, ";"))
        parser_advance(&p);
    if (p.current.kind == TOKEN_END)
        return NULL;

    declaration *made = NEW(p.memory, declaration);
    if (parser_accept(&p, "const")) {
        parse_constant(&p, made);
    } else if (parser_at(&p, "struct")) {
        made->body = parse_postfix(&p);
        if (made->body->kind != NODE_STRUCT)
            raise_at(AJ_ERR_SOURCE, &made->body->loc, "a struct's declaration ends at its '}'");
        made->name = made->body->text;
        made->loc = made->body->loc;
    } else {
        bool is_native = parser_accept(&p, "native");
        if (is_native && parser_at(&p, "kernel"))
            parser_expected(&p, "'func'");
        made->kind = parse_function_kind(&p);
        parse_function(&p, made, is_native);
    }
    *in = p.before_current;
    return made;
}

const node *parse_lone_expression(lexer *in)
{
    parser p = parser_start(in);
    const node *expression = parse_expression(&p);
    if (p.current.kind != TOKEN_END)
        parser_expected(&p, "nothing more");
    return expression;
}
