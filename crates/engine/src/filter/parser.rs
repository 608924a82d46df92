//! Recursive descent, from the loosest operator to the tightest.

use std::ops::RangeInclusive;

use skidless_hardware::ibs;

use super::Mentions;
use super::error::{Parsed, Span, fault};
use super::lexer::{Token, tokens};
use super::tree::{Comparison, Number, OPERATORS, Operator, Pattern, Scalar, Test};
use super::typing::{Form, Node};
use crate::{Formats, Role};

/// Bounds the stack, here and in evaluating.
const MOST_NESTING: usize = 32;

struct Parser<'t> {
    tokens: Vec<(Token<'t>, Span)>,
    next: usize,
    depth: usize,
    mentions: Mentions,
    formats: &'t Formats,
}

pub(super) fn parse(text: &str, formats: &Formats) -> Parsed<(Test, Mentions)> {
    let mut parser =
        Parser { tokens: tokens(text)?, next: 0, depth: 0, mentions: Mentions::default(), formats };
    let node = parser.any()?;
    match parser.peek() {
        Token::End => Ok((node.test()?, parser.mentions)),
        Token::Symbol(")") => fault(&parser.here(), "this `)` has no `(`"),
        _ => parser.expected("an operator such as ==, && or ||"),
    }
}

impl<'t> Parser<'t> {
    fn peek(&self) -> &Token<'t> {
        &self.tokens[self.next].0
    }

    fn here(&self) -> Span {
        self.tokens[self.next].1.clone()
    }

    /// A node from `start` to the last token that was taken.
    fn node(&self, start: usize, form: Form) -> Node {
        Node { form, span: start..self.tokens[self.next - 1].1.end }
    }

    fn eat(&mut self, wanted: &str) -> bool {
        let is_there = matches!(*self.peek(), Token::Symbol(it) | Token::Word(it) if it == wanted);
        self.next += usize::from(is_there);
        is_there
    }

    fn eat_any<T: Copy>(&mut self, table: &[(&str, T)]) -> Option<T> {
        table.iter().find(|(symbol, _)| self.eat(symbol)).map(|&(_, meaning)| meaning)
    }

    fn expect(&mut self, symbol: &str) -> Parsed<()> {
        if self.eat(symbol) { Ok(()) } else { self.expected(&format!("`{symbol}`")) }
    }

    fn expected<T>(&self, what: &str) -> Parsed<T> {
        match self.peek() {
            Token::End => {
                fault(&self.here(), format!("the expression ends where {what} is needed"))
            }
            _ => fault(&self.here(), format!("{what} is needed here")),
        }
    }

    fn nested(&mut self, parse: fn(&mut Self) -> Parsed<Node>) -> Parsed<Node> {
        if self.depth == MOST_NESTING {
            let message = format!("the expression is nested more than {MOST_NESTING} deep");
            return fault(&self.here(), message + "; simplify it");
        }
        self.depth += 1;
        let node = parse(self);
        self.depth -= 1;
        node
    }

    fn any(&mut self) -> Parsed<Node> {
        self.joined("||", Self::all, Test::Any)
    }

    fn all(&mut self) -> Parsed<Node> {
        self.joined("&&", Self::negation, Test::All)
    }

    fn joined(
        &mut self,
        symbol: &'static str,
        part: fn(&mut Self) -> Parsed<Node>,
        join: fn(Vec<Test>) -> Test,
    ) -> Parsed<Node> {
        let first = part(self)?;
        if *self.peek() != Token::Symbol(symbol) {
            return Ok(first);
        }
        let (start, mut tests) = (first.span.start, vec![first.test()?]);
        while self.eat(symbol) {
            tests.push(part(self)?.test()?);
        }
        Ok(self.node(start, Form::Test(join(tests))))
    }

    fn negation(&mut self) -> Parsed<Node> {
        let start = self.here().start;
        if !self.eat("!") {
            return self.comparison();
        }
        let test = self.nested(Self::negation)?.test()?;
        Ok(self.node(start, Form::Test(Test::Not(Box::new(test)))))
    }

    fn comparison(&mut self) -> Parsed<Node> {
        let left = self.arithmetic(0)?;
        let start = left.span.start;
        let test = if let Some(how) = self.eat_any(&Comparison::SYMBOLS) {
            let right = self.arithmetic(0)?;
            self.mentions.compare(left, how, right)?
        } else if let Some(wanted) = self.eat_any(&[("~", true), ("!~", false)]) {
            let pattern = Pattern::Glob(self.text()?);
            self.mentions.fit(left, vec![pattern], wanted)?
        } else if self.eat("in") {
            self.membership(left)?
        } else {
            return Ok(left);
        };
        let next = self.here();
        match self.eat_any(&Comparison::SYMBOLS) {
            Some(_) => {
                fault(&next, "comparisons do not chain; join them with &&, or use `in A..B`")
            }
            None => Ok(self.node(start, Form::Test(test))),
        }
    }

    fn text(&mut self) -> Parsed<String> {
        let Token::Text(text) = self.peek().clone() else { return self.expected("text in quotes") };
        self.next += 1;
        Ok(text)
    }

    fn membership(&mut self, left: Node) -> Parsed<Test> {
        if !self.eat("{") {
            let range = self.range(&left)?;
            return Ok(Test::Within(left.number()?, vec![range]));
        }
        if let Token::Text(_) = self.peek() {
            let texts = self.members(|parser| parser.text().map(Pattern::Exact))?;
            return self.mentions.fit(left, texts, true);
        }
        let ranges = self.members(|parser| parser.range(&left))?;
        Ok(Test::Within(left.number()?, ranges))
    }

    fn members<T>(&mut self, member: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut members = vec![member(self)?];
        while self.eat(",") {
            members.push(member(self)?);
        }
        self.expect("}").map(|()| members)
    }

    /// One number is a range too.
    fn range(&mut self, subject: &Node) -> Parsed<RangeInclusive<i128>> {
        let first = self.arithmetic(0)?;
        subject.check_sign(&first)?;
        let low = first.constant()?;
        let Some(short_by) = self.eat_any(&[("..=", 0), ("..", 1)]) else { return Ok(low..=low) };
        let last = self.arithmetic(0)?;
        match low..=last.constant()?.saturating_sub(short_by) {
            range if range.is_empty() => fault(
                &(first.span.start..last.span.end),
                "this range is empty; A..B ends before B, and A..=B includes it",
            ),
            range => Ok(range),
        }
    }

    fn arithmetic(&mut self, level: usize) -> Parsed<Node> {
        let Some(operators) = OPERATORS.get(level) else { return self.sign() };
        let mut left = self.arithmetic(level + 1)?;
        while let Some(operator) = self.eat_any(operators) {
            let right = self.arithmetic(level + 1)?;
            left = apply(left, operator, right)?;
        }
        Ok(left)
    }

    fn sign(&mut self) -> Parsed<Node> {
        let span = self.here();
        if !self.eat("-") {
            return self.operand();
        }
        let literal = |value| Form::Number(Number::Literal(value));
        match self.nested(Self::sign)? {
            Node { form: Form::Number(Number::Literal(Scalar::Real(real))), .. } => {
                Ok(self.node(span.start, literal(Scalar::Real(-real))))
            }
            other => apply(Node { form: literal(0.into()), span }, i128::checked_sub, other),
        }
    }

    fn operand(&mut self) -> Parsed<Node> {
        let (token, span) = self.tokens[self.next].clone();
        if matches!(token, Token::End) || matches!(token, Token::Symbol(it) if it != "(") {
            return self.expected("a field, a number or text in quotes");
        }
        self.next += 1;
        let form = match token {
            Token::Number(value) => Form::Number(Number::Literal(value)),
            Token::Text(text) => Form::Text(text),
            Token::Word(name) if self.eat("(") => self.call(name, &span)?,
            Token::Word(name) => self.named(name, &span)?,
            _ => {
                let inner = self.nested(Self::any)?;
                self.expect(")").map(|()| inner.form)?
            }
        };
        Ok(self.node(span.start, form))
    }

    fn named(&mut self, name: &str, span: &Span) -> Parsed<Form> {
        if let Some(event) = ibs::Event::find(name) {
            self.mentions.pseudo_events.push(event);
            return Ok(Form::Test(Test::Pseudo(event)));
        }
        let follows_equals =
            self.next >= 2 && matches!(self.tokens[self.next - 2].0, Token::Symbol("==" | "!="));
        let field = match self.formats.field(name) {
            Ok(field) if field.role == Role::Accumulated => {
                return fault(span, "`accumulated` follows from what a filter keeps; use `period`");
            }
            Ok(field) => field,
            Err(_) if name.contains(':') && !name.contains('.') => {
                return fault(span, crate::events::no_such_event(name));
            }
            Err(unknown) if follows_equals => {
                return fault(span, format!("{unknown}; if it is text, put it in quotes"));
            }
            Err(unknown) => return fault(span, unknown.to_string()),
        };
        let fields = &mut self.mentions.fields;
        fields.extend(fields.iter().all(|known| known.name != name).then(|| field.clone()));
        Ok(Form::Field(field))
    }

    fn call(&mut self, name: &str, span: &Span) -> Parsed<Form> {
        let form = match name {
            "has" => match self.nested(Self::any)? {
                Node { form: Form::Field(field), .. } => Form::Test(Test::Has(field)),
                other => return fault(&other.span, "`has` takes the name of a field"),
            },
            "signed" => Form::Number(Number::Signed(Box::new(self.nested(Self::any)?.integer()?))),
            "match" => Form::Test(Test::MaskedMatch {
                byte: self.first_of_rule()?,
                mask: self.more_of_rule()?,
                value: self.more_of_rule()?,
            }),
            "any_set" => {
                Form::Test(Test::AnySet { byte: self.first_of_rule()?, mask: self.more_of_rule()? })
            }
            _ => return fault(span, "the functions are has, signed, match and any_set"),
        };
        self.expect(")").map(|()| form)
    }

    fn first_of_rule(&mut self) -> Parsed<usize> {
        self.mentions.has_register_rules = true;
        self.small::<u8>().map(usize::from)
    }

    fn more_of_rule<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        self.expect(",").and_then(|()| self.small())
    }

    fn small<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        let node = self.nested(Self::any)?;
        let too_large = format!("this must fit in {} bits", 8 * size_of::<T>());
        node.constant()?.try_into().or_else(|_| fault(&node.span, too_large))
    }
}

/// Constants are folded, so that they can bound a range.
fn apply(left: Node, operator: Operator, right: Node) -> Parsed<Node> {
    let span = left.span.start..right.span.end;
    let number = match left.constant().ok().zip(right.constant().ok()) {
        Some((left, right)) => match operator(left, right) {
            Some(result) => Number::Literal(Scalar::Integer(result)),
            None => return fault(&span, "this overflows or divides by zero"),
        },
        None => match left.integer()? {
            Number::Chain(first, mut steps) => {
                steps.push((operator, right.integer()?));
                Number::Chain(first, steps)
            }
            first => Number::Chain(Box::new(first), vec![(operator, right.integer()?)]),
        },
    };
    Ok(Node { form: Form::Number(number), span })
}
