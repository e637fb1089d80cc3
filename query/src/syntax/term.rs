//! The grammar of terms, selectors and relations. All three share one expression
//! grammar; the planner decides where a column or a call may stand.

use std::mem::discriminant;

use std::borrow::Cow;

use super::ast::{LiteralKind, Operator, QualifiedName, Relation, Term};
use super::lexer::{Token, is_reserved};
use super::parser::{Lexeme, Parser, fold_case, unquote};
use crate::error::{Result, require};
use crate::limits;
use crate::types::Type;

impl<'a> Parser<'a> {
    pub fn term(&mut self) -> Result<Term<'a>> {
        let depth = self.depth;
        self.descend()?;
        let term = self.chain(&["+", "-"], |parser| parser.chain(&["*", "/", "%"], Self::unary));
        self.depth = depth;
        term
    }

    /// Operands joined from the left. Each operator deepens the tree.
    fn chain(&mut self, operators: &[&str], operand: fn(&mut Self) -> Result<Term<'a>>) -> Result<Term<'a>> {
        let mut left = operand(self)?;
        while let Some(operator) = operators.iter().find(|operator| self.eat(operator)) {
            self.descend()?;
            left = Term::Arithmetic(Box::new(left), operator.as_bytes()[0].into(), Box::new(operand(self)?));
        }
        Ok(left)
    }

    fn unary(&mut self) -> Result<Term<'a>> {
        if !self.eat("-") {
            return self.path();
        }
        Ok(match self.path()? {
            Term::Literal(
                kind @ (LiteralKind::Integer | LiteralKind::Float | LiteralKind::Duration),
                text,
            ) => Term::Literal(kind, format!("-{text}").into()),
            other => Term::Negate(Box::new(other)),
        })
    }

    /// A term, then any fields, elements and slices of it.
    pub fn path(&mut self) -> Result<Term<'a>> {
        let mut term = self.atom()?;
        loop {
            term = if self.eat(".") {
                Term::Field(Box::new(term), self.name("a field")?)
            } else if self.eat("[") {
                self.subscript(Box::new(term))?
            } else {
                return Ok(term);
            };
            self.descend()?;
        }
    }

    fn subscript(&mut self, base: Box<Term<'a>>) -> Result<Term<'a>> {
        let from = if self.sees(0, "..") { None } else { Some(Box::new(self.term()?)) };
        let is_slice = self.eat("..");
        // In `0...3` the first point belongs to the number.
        if is_slice && matches!(from.as_deref(), Some(Term::Literal(LiteralKind::Integer, _))) {
            self.eat(".");
        }
        let term = match (from, is_slice) {
            (Some(key), false) => Term::Element(base, key),
            (from, _) if self.sees(0, "]") => Term::Slice(base, from, None),
            (from, _) => Term::Slice(base, from, Some(Box::new(self.term()?))),
        };
        self.expect("]").map(|()| term)
    }

    fn atom(&mut self) -> Result<Term<'a>> {
        let Some(Lexeme { token, text, offset }) = self.peek(0) else { return Err(self.expected("a value")) };
        let (kind, content): (_, Cow<str>) = match token {
            Token::String => (LiteralKind::String, unquote(text)),
            Token::DollarString => (LiteralKind::String, text[2..text.len() - 2].into()),
            Token::Integer
                if self.peek(1).is_some_and(|p| p.text == "." && p.offset == offset + text.len()) =>
            {
                self.at += 1;
                (LiteralKind::Float, text.into())
            }
            Token::Integer => (LiteralKind::Integer, text.into()),
            Token::Float => (LiteralKind::Float, text.into()),
            Token::Hex => (LiteralKind::Hex, text.into()),
            Token::Uuid => (LiteralKind::Uuid, text.into()),
            Token::Duration => (LiteralKind::Duration, text.into()),
            Token::Word if self.sees(0, "true") || self.sees(0, "false") => {
                (LiteralKind::Boolean, fold_case(text))
            }
            Token::Word if self.sees(0, "NaN") || self.sees(0, "Infinity") => {
                (LiteralKind::Float, text.into())
            }
            Token::Word if is_iso_duration(text) => (LiteralKind::Duration, text.into()),
            Token::Word | Token::QuotedName => return self.named(),
            Token::Symbol | Token::Comment => return self.bracketed(),
        };
        self.at += 1;
        Ok(Term::Literal(kind, content))
    }

    fn named(&mut self) -> Result<Term<'a>> {
        if self.eat("NULL") {
            return Ok(Term::Null);
        }
        if self.sees(0, "CAST") && self.sees(1, "(") {
            self.at += 2;
            let term = self.term()?;
            self.expect("AS")?;
            let ty = self.ty()?;
            return self.expect(")").map(|()| Term::Cast(Box::new(term), ty));
        }
        let function = if self.sees(1, "(") && self.eat("TOKEN") {
            QualifiedName { keyspace: None, name: "token".into() }
        } else if self.sees(1, "(") || (self.sees(1, ".") && self.sees(3, "(")) {
            self.qualified_name("a function")?
        } else {
            return self.name("a column or a value").map(Term::Column);
        };
        self.expect("(")?;
        if function.name == "count" && self.eat("*") {
            return self.expect(")").map(|()| Term::Call(function, vec![Term::Star]));
        }
        Ok(Term::Call(function, self.terms_until(")")?))
    }

    fn terms_until(&mut self, close: &str) -> Result<Vec<Term<'a>>> {
        let terms = if self.sees(0, close) { Vec::new() } else { self.separated(",", Self::term)? };
        self.expect(close).map(|()| terms)
    }

    fn bracketed(&mut self) -> Result<Term<'a>> {
        if let Some(marker) = self.marker()? {
            Ok(marker)
        } else if self.eat("[") {
            self.terms_until("]").map(Term::List)
        } else if self.eat("{") {
            self.set_or_map()
        } else if let Some(ty) = self.type_hint() {
            self.descend()?;
            Ok(Term::Hint(ty, Box::new(self.unary()?)))
        } else if self.sees(0, "(") {
            self.parenthesized(Self::term).map(Term::Tuple)
        } else {
            Err(self.expected("a value"))
        }
    }

    fn marker(&mut self) -> Result<Option<Term<'a>>> {
        let name = if self.eat(":") {
            Some(self.name("the name of a marker")?)
        } else if self.eat("?") {
            None
        } else {
            return Ok(None);
        };
        require!(self.markers < limits::MARKERS, "a statement may have at most {} markers", limits::MARKERS);
        self.markers += 1;
        Ok(Some(Term::Marker { index: self.markers - 1, name }))
    }

    /// Takes `(type)` if a term follows it. Otherwise it is a column in parentheses.
    fn type_hint(&mut self) -> Option<Type> {
        // A failed attempt builds an error, which scans the text. Looking ahead keeps a long
        // list of tuples such as `(null)` from taking quadratic time.
        let named = self.peek(1).is_some_and(|next| match next.token {
            Token::Word if is_iso_duration(next.text) => false,
            Token::Word => !is_reserved(next.text) || self.sees(2, "<"),
            token => token == Token::QuotedName,
        });
        if !(self.sees(0, "(") && named && [")", "<", "."].iter().any(|after| self.sees(2, after))) {
            return None;
        }
        let (at, depth) = (self.at, self.depth);
        self.at += 1;
        if let Ok(ty) = self.ty()
            && self.eat(")")
            && self.peek(0).is_some_and(|next| match next.token {
                Token::Symbol if next.text == "-" => !matches!(ty, Type::User(_)),
                Token::Symbol => ["?", ":", "(", "[", "{"].contains(&next.text),
                _ => !["FROM", "AS", "IN", "AND", "BETWEEN"].iter().any(|word| self.sees(0, word)),
            })
        {
            return Some(ty);
        }
        (self.at, self.depth) = (at, depth);
        None
    }

    fn set_or_map(&mut self) -> Result<Term<'a>> {
        if self.eat("}") {
            return Ok(Term::Set(Vec::new()));
        }
        let first = self.term()?;
        let term = if self.eat(":") {
            let mut entries = vec![(first, self.term()?)];
            while self.eat(",") {
                let key = self.term()?;
                self.expect(":")?;
                entries.push((key, self.term()?));
            }
            Term::Map(entries)
        } else {
            let mut elements = vec![first];
            while self.eat(",") {
                elements.push(self.term()?);
            }
            Term::Set(elements)
        };
        self.expect("}").map(|()| term)
    }

    /// A term where no column may stand, so that a forgotten quote is a syntax error.
    pub fn value(&mut self) -> Result<Term<'a>> {
        let at = self.at;
        match self.term()? {
            Term::Column(_) => {
                self.at = at;
                Err(self.expected("a value (text goes in single quotes)"))
            }
            term => Ok(term),
        }
    }

    /// What LIMIT, TTL and TIMESTAMP take.
    pub fn integer_or_marker(&mut self) -> Result<Term<'a>> {
        if let Some(marker) = self.marker()? {
            return Ok(marker);
        }
        match self.peek(usize::from(self.sees(0, "-"))) {
            Some(Lexeme { token: Token::Integer, .. }) => self.term(),
            _ => Err(self.expected("a whole number or a marker")),
        }
    }

    pub fn relations(&mut self) -> Result<Vec<Relation<'a>>> {
        self.separated("AND", Self::relation)
    }

    /// A column, or a part of one, as the target of a relation, assignment or deletion.
    pub fn target(&mut self) -> Result<Term<'a>> {
        let depth = self.depth;
        let column = Term::Column(self.column()?);
        let target = if self.eat("[") {
            self.subscript(Box::new(column))?
        } else if self.eat(".") {
            Term::Field(Box::new(column), self.name("a field")?)
        } else {
            column
        };
        self.depth = depth;
        Ok(target)
    }

    fn relation(&mut self) -> Result<Relation<'a>> {
        let is_tuple = self.sees(2, ",") || self.sees(2, ")");
        let left = if self.sees(0, "(") && !is_tuple {
            self.at += 1;
            self.descend()?;
            let relation = self.relation()?;
            self.depth -= 1;
            return self.expect(")").map(|()| relation);
        } else if self.sees(0, "(") {
            Term::Tuple(self.parenthesized(|parser| parser.column().map(Term::Column))?)
        } else if self.sees(0, "TOKEN") {
            self.named()?
        } else {
            self.target()?
        };
        self.comparison(left)
    }

    /// A relation after IF.
    pub fn column_condition(&mut self) -> Result<Relation<'a>> {
        let left = self.target()?;
        let is_part = !matches!(left, Term::Column(_));
        if ["LIKE", "BETWEEN", "IS"].iter().any(|word| self.sees(0, word))
            || (is_part && self.sees(0, "CONTAINS"))
        {
            return Err(self.expected("=, !=, <, <=, >, >=, IN or, after a whole column, CONTAINS"));
        }
        self.comparison(left)
    }

    fn comparison(&mut self, left: Term<'a>) -> Result<Relation<'a>> {
        let operator = self.operator()?;
        let right = match operator {
            Operator::In => match self.marker()? {
                Some(marker) => marker,
                None => self.expect("(").and_then(|()| self.terms_until(")")).map(Term::Tuple)?,
            },
            Operator::Between => {
                let from = self.value()?;
                self.expect("AND")?;
                Term::Tuple(vec![from, self.value()?])
            }
            _ => self.value()?,
        };
        if let (Term::Tuple(_), Operator::In, Term::Tuple(rows)) = (&left, operator, &right)
            && rows.windows(2).any(|pair| discriminant(&pair[0]) != discriminant(&pair[1]))
        {
            return Err(self.error("the rows after IN must be all tuples or all markers"));
        }
        Ok(Relation { left, operator, right })
    }

    fn operator(&mut self) -> Result<Operator> {
        const SIMPLE: [(&str, Operator); 9] = [
            ("=", Operator::Equal),
            ("<", Operator::Less),
            ("<=", Operator::LessOrEqual),
            (">", Operator::Greater),
            (">=", Operator::GreaterOrEqual),
            ("IN", Operator::In),
            ("!=", Operator::NotEqual),
            ("LIKE", Operator::Like),
            ("BETWEEN", Operator::Between),
        ];
        if let Some((_, operator)) = SIMPLE.into_iter().find(|(text, _)| self.eat(text)) {
            Ok(operator)
        } else if self.eat("CONTAINS") {
            Ok(if self.eat("KEY") { Operator::ContainsKey } else { Operator::Contains })
        } else if self.eat_phrase(&["IS", "NOT"])? {
            Ok(Operator::IsNot)
        } else {
            Err(self.expected("an operator such as =, < or IN"))
        }
    }
}

/// Whether a word is a duration such as `P1Y2M` or `PT5S`.
fn is_iso_duration(word: &str) -> bool {
    let Some(rest) = word.strip_prefix('P') else { return false };
    rest.trim_start_matches('T').starts_with(|c: char| c.is_ascii_digit())
        && rest.ends_with(['Y', 'M', 'W', 'D', 'H', 'S'])
        && rest.bytes().all(|byte| byte.is_ascii_digit() || b"YMWDTHS".contains(&byte))
}
