/* What the parser's files share. Everything here raises. */
#pragma once

#include "codegen/front/syntax.h"

typedef struct {
    lexer *in;
    arena *memory;
    token current;
    lexer before_current;
    uint32_t open_brackets; /* inside any, a newline ends nothing */
    uint32_t depth;
    table *uses; /* of the function being read, if any */
} parser;

parser parser_start(lexer *in);
void parser_advance(parser *p);
token parser_peek(const parser *p);

/* Whether a token is this symbol or unquoted word. */
bool token_is(const token *t, const char *spelling);

bool parser_at(const parser *p, const char *spelling);
bool parser_accept(parser *p, const char *spelling);
void parser_expect(parser *p, const char *spelling);
bool parser_at_name(const parser *p);
const char *parser_expect_name(parser *p);
_Noreturn void parser_expected(const parser *p, const char *what);

/* Whether the current token can belong to the statement so far. */
bool parser_on_same_line(const parser *p);

/* Bracket a step of recursion, to bound it. */
void parser_descend(parser *p);
void parser_ascend(parser *p);

/* A node at the current token. */
node *parser_node(parser *p, node_kind kind);

/* The record for the variable that `target` is, or is a part of; NULL if there is none. */
name_uses *parser_uses_of(parser *p, const node *target);

const node *parse_expression(parser *p);

/* Expressions separated by commas: a tuple if there is a comma. */
const node *parse_expressions(parser *p);

/* An expression of no operators, such as a type. */
const node *parse_postfix(parser *p);

/* From `(` to `)`. */
node_list parse_arguments(parser *p);

const node *parse_block(parser *p);
