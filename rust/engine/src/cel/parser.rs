//! Tokens into a syntax tree.

use std::ops::Range;

use super::lexer::{Token, tokenize};
use super::operators::{Arithmetic, Comparison};
use super::value::{Literal, Value};
use crate::diagnostic::Diagnostic;
use crate::limits::{MAX_EXPRESSION_BYTES, MAX_EXPRESSION_DEPTH};

pub struct Syntax<'s> {
    pub form: Form<'s>,
    pub span: Range<usize>,
    height: usize,
}

pub enum Form<'s> {
    Literal(Literal),
    /// `rooted` is a leading dot, which skips local variables and the container.
    Name {
        name: &'s str,
        rooted: bool,
    },
    Select {
        target: Box<Syntax<'s>>,
        field: &'s str,
        optional: bool,
    },
    Index {
        target: Box<Syntax<'s>>,
        index: Box<Syntax<'s>>,
        optional: bool,
    },
    Call(Call<'s>),
    List(Vec<Element<'s>>),
    Map(Vec<(Syntax<'s>, Element<'s>)>),
    Message {
        name: String,
        fields: Vec<(&'s str, Syntax<'s>)>,
    },
    Not(Box<Syntax<'s>>),
    Negate(Box<Syntax<'s>>),
    Binary(Operator, Box<[Syntax<'s>; 2]>),
    /// `||` stops at true, and `&&` at false.
    Logic {
        stop_at: bool,
        terms: Vec<Syntax<'s>>,
    },
    Conditional(Box<[Syntax<'s>; 3]>),
}

pub struct Call<'s> {
    pub target: Option<Box<Syntax<'s>>>,
    pub name: &'s str,
    pub name_span: Range<usize>,
    pub arguments: Vec<Syntax<'s>>,
}

pub struct Element<'s> {
    pub value: Syntax<'s>,
    pub optional: bool,
}

#[derive(Clone, Copy)]
pub enum Operator {
    Compare(Comparison),
    In,
    Arithmetic(Arithmetic),
}

const RESERVED: [&str; 18] = [
    "as",
    "break",
    "const",
    "continue",
    "else",
    "for",
    "function",
    "if",
    "import",
    "in",
    "let",
    "loop",
    "package",
    "namespace",
    "return",
    "var",
    "void",
    "while",
];

impl Syntax<'_> {
    /// `a.b.c` as one dotted name, with whether it has a leading dot.
    pub fn qualified_name(&self) -> Option<(String, bool)> {
        match &self.form {
            Form::Name { name, rooted } => Some(((*name).into(), *rooted)),
            Form::Select { target, field, optional: false } => {
                target.qualified_name().map(|(name, rooted)| (format!("{name}.{field}"), rooted))
            }
            _ => None,
        }
    }
}

pub fn parse(source: &str) -> Result<Syntax<'_>, Diagnostic> {
    if source.len() > MAX_EXPRESSION_BYTES {
        return Err(Diagnostic::new(format!(
            "the expression is longer than the limit of {} KiB",
            MAX_EXPRESSION_BYTES >> 10
        )));
    }
    let mut parser = Parser { tokens: tokenize(source)?, position: 0, depth: 0 };
    let syntax = parser.expression()?;
    match parser.peek() {
        Token::End => Ok(syntax),
        _ => Err(parser.expected("an operator")),
    }
}

struct Parser<'s> {
    tokens: Vec<(Token<'s>, Range<usize>)>,
    position: usize,
    depth: usize,
}

type Parsed<'s> = Result<Syntax<'s>, Diagnostic>;

impl<'s> Parser<'s> {
    fn peek(&self) -> &Token<'s> {
        self.tokens.get(self.position).map_or(&Token::End, |(token, _)| token)
    }

    fn span(&self) -> Range<usize> {
        self.tokens.get(self.position).map_or(0..0, |(_, span)| span.clone())
    }

    fn eat(&mut self, symbol: &'static str) -> bool {
        let found = *self.peek() == Token::Symbol(symbol);
        self.position += usize::from(found);
        found
    }

    fn expect(&mut self, symbol: &'static str) -> Result<(), Diagnostic> {
        if self.eat(symbol) { Ok(()) } else { Err(self.expected(&format!("\"{symbol}\""))) }
    }

    fn expected(&self, what: &str) -> Diagnostic {
        let ending = if *self.peek() == Token::End { ", but the expression ends" } else { "" };
        Diagnostic::at(self.span(), format!("expected {what}{ending}"))
    }

    fn too_deep(&self) -> Diagnostic {
        Diagnostic::at(
            self.span(),
            format!("the expression nests deeper than the limit of {MAX_EXPRESSION_DEPTH}"),
        )
    }

    /// The limit on height is what keeps compiling, evaluating and dropping the tree off the end of the stack.
    fn finish(&self, start: usize, form: Form<'s>) -> Parsed<'s> {
        let below = match &form {
            Form::Literal(_) | Form::Name { .. } => None,
            Form::Select { target, .. } | Form::Not(target) | Form::Negate(target) => Some(target.height),
            Form::Index { target, index, .. } => Some(target.height.max(index.height)),
            Form::Call(call) => {
                call.arguments.iter().chain(call.target.as_deref()).map(|part| part.height).max()
            }
            Form::List(elements) => elements.iter().map(|element| element.value.height).max(),
            Form::Map(entries) => {
                entries.iter().map(|(key, element)| key.height.max(element.value.height)).max()
            }
            Form::Message { fields, .. } => fields.iter().map(|(_, value)| value.height).max(),
            Form::Binary(_, parts) => parts.iter().map(|part| part.height).max(),
            Form::Logic { terms, .. } => terms.iter().map(|term| term.height).max(),
            Form::Conditional(parts) => parts.iter().map(|part| part.height).max(),
        };
        let height = below.unwrap_or(0) + 1;
        if height > MAX_EXPRESSION_DEPTH {
            return Err(self.too_deep());
        }
        let end = self.tokens.get(self.position.wrapping_sub(1)).map_or(start, |(_, span)| span.end);
        Ok(Syntax { form, span: start..end, height })
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed<'s>) -> Parsed<'s> {
        if self.depth == MAX_EXPRESSION_DEPTH {
            return Err(self.too_deep());
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    fn expression(&mut self) -> Parsed<'s> {
        self.nested(|parser| {
            let start = parser.span().start;
            let condition = parser.logic(true)?;
            if !parser.eat("?") {
                return Ok(condition);
            }
            let then = parser.logic(true)?;
            parser.expect(":")?;
            let otherwise = parser.expression()?;
            parser.finish(start, Form::Conditional(Box::new([condition, then, otherwise])))
        })
    }

    fn logic(&mut self, stop_at: bool) -> Parsed<'s> {
        let start = self.span().start;
        let term = |parser: &mut Self| if stop_at { parser.logic(false) } else { parser.binary(0) };
        let symbol = if stop_at { "||" } else { "&&" };
        let first = term(self)?;
        if *self.peek() != Token::Symbol(symbol) {
            return Ok(first);
        }
        let mut terms = vec![first];
        while self.eat(symbol) {
            terms.push(term(self)?);
        }
        self.finish(start, Form::Logic { stop_at, terms })
    }

    fn binary(&mut self, weakest: u8) -> Parsed<'s> {
        let start = self.span().start;
        let mut left = self.unary()?;
        while let Some((strength, operator)) =
            binary_operator(self.peek()).filter(|(strength, _)| *strength >= weakest)
        {
            self.position += 1;
            let right = self.binary(strength + 1)?;
            left = self.finish(start, Form::Binary(operator, Box::new([left, right])))?;
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<'s> {
        let start = self.span().start;
        if self.eat("!") {
            let operand = self.nested(Self::unary)?;
            return self.finish(start, Form::Not(Box::new(operand)));
        }
        // The sign belongs to an integer literal, or the smallest int could not be written.
        if !matches!(self.tokens.get(self.position + 1), Some((Token::Int(_), _))) && self.eat("-") {
            let operand = self.nested(Self::unary)?;
            return self.finish(start, Form::Negate(Box::new(operand)));
        }
        let mut target = self.primary()?;
        loop {
            let form = if self.eat(".") {
                self.member(target)?
            } else if self.eat("[") {
                let optional = self.eat("?");
                let index = Box::new(self.expression()?);
                self.expect("]")?;
                Form::Index { target: Box::new(target), index, optional }
            } else if let Some((name, _)) =
                (*self.peek() == Token::Symbol("{")).then(|| target.qualified_name()).flatten()
            {
                self.position += 1;
                Form::Message { name, fields: self.sequence("}", Self::message_field)? }
            } else {
                return Ok(target);
            };
            target = self.finish(start, form)?;
        }
    }

    fn member(&mut self, target: Syntax<'s>) -> Result<Form<'s>, Diagnostic> {
        let optional = self.eat("?");
        let name_span = self.span();
        let name = self.field_name()?;
        let target = Box::new(target);
        if !optional && self.eat("(") {
            return Ok(Form::Call(Call {
                target: Some(target),
                name,
                name_span,
                arguments: self.sequence(")", Self::expression)?,
            }));
        }
        Ok(Form::Select { target, field: name, optional })
    }

    fn field_name(&mut self) -> Result<&'s str, Diagnostic> {
        let (Token::Name(name) | Token::QuotedName(name)) = *self.peek() else {
            return Err(self.expected("a field name"));
        };
        self.position += 1;
        Ok(name)
    }

    fn message_field(&mut self) -> Result<(&'s str, Syntax<'s>), Diagnostic> {
        let name = self.field_name()?;
        self.expect(":")?;
        Ok((name, self.expression()?))
    }

    fn sequence<T>(
        &mut self,
        close: &'static str,
        item: fn(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<Vec<T>, Diagnostic> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(item(self)?);
            if !self.eat(",") {
                self.expect(close)?;
                break;
            }
        }
        Ok(items)
    }

    fn primary(&mut self) -> Parsed<'s> {
        let start = self.span().start;
        let negative = self.eat("-");
        let rooted = self.eat(".");
        let (token, span) = (self.peek().clone(), self.span());
        let missing = self.expected("a value");
        self.position += 1;
        let scalar = |value| Form::Literal(Literal::Scalar(value));
        let form = match token {
            Token::Name("true") => scalar(Value::Bool(true)),
            Token::Name("false") => scalar(Value::Bool(false)),
            Token::Name("null") => scalar(Value::Null),
            Token::Name(name) if RESERVED.contains(&name) => {
                return Err(Diagnostic::at(span, format!("\"{name}\" is a reserved word")));
            }
            Token::Name(name) if self.eat("(") => Form::Call(Call {
                target: None,
                name,
                name_span: span,
                arguments: self.sequence(")", Self::expression)?,
            }),
            Token::Name(name) => Form::Name { name, rooted },
            _ if rooted => return Err(missing),
            Token::Int(magnitude) => {
                let signed = i64::try_from(if negative { -i128::from(magnitude) } else { magnitude.into() });
                scalar(Value::Int(signed.map_err(|_| Diagnostic::at(span, "this number is out of range"))?))
            }
            Token::Uint(number) => scalar(Value::Uint(number)),
            Token::Double(number) => scalar(Value::Double(number)),
            Token::String(text) => Form::Literal(Literal::String(text.into())),
            Token::Bytes(bytes) => Form::Literal(Literal::Bytes(bytes.into())),
            Token::Symbol("(") => {
                let inner = self.expression()?;
                self.expect(")")?;
                return Ok(inner);
            }
            Token::Symbol("[") => Form::List(self.sequence("]", |parser| {
                Ok(Element { optional: parser.eat("?"), value: parser.expression()? })
            })?),
            Token::Symbol("{") => Form::Map(self.sequence("}", |parser| {
                let (optional, key) = (parser.eat("?"), parser.expression()?);
                parser.expect(":")?;
                Ok((key, Element { optional, value: parser.expression()? }))
            })?),
            _ => return Err(missing),
        };
        self.finish(start, form)
    }
}

fn binary_operator(token: &Token<'_>) -> Option<(u8, Operator)> {
    Some(match token {
        Token::Name("in") => (0, Operator::In),
        Token::Symbol("==") => (0, Operator::Compare(Comparison::Equal)),
        Token::Symbol("!=") => (0, Operator::Compare(Comparison::NotEqual)),
        Token::Symbol("<") => (0, Operator::Compare(Comparison::Less)),
        Token::Symbol("<=") => (0, Operator::Compare(Comparison::LessOrEqual)),
        Token::Symbol(">") => (0, Operator::Compare(Comparison::Greater)),
        Token::Symbol(">=") => (0, Operator::Compare(Comparison::GreaterOrEqual)),
        Token::Symbol("+") => (1, Operator::Arithmetic(Arithmetic::Add)),
        Token::Symbol("-") => (1, Operator::Arithmetic(Arithmetic::Subtract)),
        Token::Symbol("*") => (2, Operator::Arithmetic(Arithmetic::Multiply)),
        Token::Symbol("/") => (2, Operator::Arithmetic(Arithmetic::Divide)),
        Token::Symbol("%") => (2, Operator::Arithmetic(Arithmetic::Remainder)),
        _ => return None,
    })
}
