//! What may be combined with what.

use super::Mentions;
use super::error::{Parsed, Span, fault};
use super::tree::{Comparison, Number, Pattern, Scalar, Test};
use crate::{Field, Kind, Role};

/// A part of an expression, before its use is known.
pub(super) struct Node {
    pub form: Form,
    pub span: Span,
}

pub(super) enum Form {
    Test(Test),
    Number(Number),
    Field(Field),
    Text(String),
}

/// An argument's type is known only from the program, so it may be compared with either. So may a
/// tracepoint's number that has a name.
fn may_be_text(field: &Field) -> bool {
    field.kind == Kind::Text || matches!(field.role, Role::NamedArgument | Role::MixedTraceField)
}

fn text_remedy(field: &Field) -> String {
    format!("`{0}` is text; compare it with text in quotes, as in {0} == \"name\"", field.name)
}

impl Node {
    /// A number alone is true unless it is zero.
    pub fn test(self) -> Parsed<Test> {
        match self.form {
            Form::Test(test) => Ok(test),
            Form::Text(_) => fault(&self.span, "text is not a condition; compare a field with it"),
            _ => Ok(Test::Compare(self.number()?, Comparison::Unequal, Number::Literal(0.into()))),
        }
    }

    pub fn number(self) -> Parsed<Number> {
        match self.form {
            Form::Number(number) => Ok(number),
            Form::Field(field) if field.kind != Kind::Text => Ok(Number::Field(field)),
            Form::Field(field) => fault(&self.span, text_remedy(&field)),
            Form::Text(_) => fault(&self.span, "a number is needed here; remove the quotes"),
            Form::Test(_) => {
                fault(&self.span, "a number is needed here; join conditions with && or ||")
            }
        }
    }

    /// A number for arithmetic.
    pub fn integer(self) -> Parsed<Number> {
        match self.form {
            Form::Number(Number::Literal(Scalar::Real(_))) => {
                fault(&self.span, "arithmetic is on whole numbers; scale both sides instead")
            }
            _ => self.number(),
        }
    }

    pub fn constant(&self) -> Parsed<i128> {
        match self.form {
            Form::Number(Number::Literal(Scalar::Integer(number))) => Ok(number),
            _ => fault(&self.span, "a whole number is needed here"),
        }
    }

    /// Refuses what could never hold, or always would.
    pub fn check_sign(&self, other: &Self) -> Parsed<()> {
        match &self.form {
            Form::Field(Field { name, kind: Kind::Unsigned | Kind::Address, .. })
                if other.constant().is_ok_and(|number| number < 0) =>
            {
                fault(&other.span, format!("`{name}` is never negative; write signed({name})"))
            }
            _ => Ok(()),
        }
    }
}

impl Mentions {
    pub(super) fn compare(&mut self, left: Node, how: Comparison, right: Node) -> Parsed<Test> {
        left.check_sign(&right).and(right.check_sign(&left))?;
        let wanted = || match how {
            Comparison::Equal | Comparison::Unequal => Ok(how == Comparison::Equal),
            _ => fault(&(left.span.end..right.span.start), "text has no order; use ==, != or ~"),
        };
        match (&left.form, &right.form) {
            (Form::Field(field), Form::Text(text)) | (Form::Text(text), Form::Field(field))
                if may_be_text(field) =>
            {
                Ok(self.text_test(field.clone(), vec![Pattern::Exact(text.clone())], wanted()?))
            }
            (Form::Field(left), Form::Field(right))
                if (left.kind == Kind::Text || right.kind == Kind::Text)
                    && may_be_text(left)
                    && may_be_text(right) =>
            {
                Ok(Test::SameText { left: left.clone(), right: right.clone(), wanted: wanted()? })
            }
            _ => Ok(Test::Compare(left.number()?, how, right.number()?)),
        }
    }

    pub(super) fn fit(&mut self, left: Node, patterns: Vec<Pattern>, wanted: bool) -> Parsed<Test> {
        match left.form {
            Form::Field(field) if may_be_text(&field) => {
                Ok(self.text_test(field, patterns, wanted))
            }
            _ => fault(&left.span, "only a text field, such as `sym`, can be compared with text"),
        }
    }

    fn text_test(&mut self, field: Field, patterns: Vec<Pattern>, wanted: bool) -> Test {
        self.text_tests += 1;
        Test::Text { field, patterns, wanted, slot: self.text_tests - 1 }
    }
}
