//! The grammar of SELECT, INSERT, UPDATE, DELETE and BATCH.

use std::collections::{BTreeMap, BTreeSet};

use super::ast::{Batch, BatchKind, Change, Condition, Ordering, Select, Selector, Term, Using, Write};
use super::parser::Parser;
use crate::error::Result;

impl<'a> Parser<'a> {
    pub fn select(&mut self) -> Result<Select<'a>> {
        let json = self.eat_modifier("JSON");
        let distinct = self.eat_modifier("DISTINCT");
        let selectors = if self.eat("*") { Vec::new() } else { self.separated(",", Self::selector)? };
        self.expect("FROM")?;
        Ok(Select {
            json,
            distinct,
            selectors,
            table: self.table()?,
            relations: self.clause(&["WHERE"], Self::relations)?.unwrap_or_default(),
            group_by: self.clause(&["GROUP", "BY"], |p| p.separated(",", Self::term))?.unwrap_or_default(),
            order_by: self
                .clause(&["ORDER", "BY"], |p| p.separated(",", Self::ordering))?
                .unwrap_or_default(),
            per_partition_limit: self.clause(&["PER", "PARTITION", "LIMIT"], Self::integer_or_marker)?,
            limit: self.clause(&["LIMIT"], Self::integer_or_marker)?,
            allow_filtering: self.eat_phrase(&["ALLOW", "FILTERING"])?,
        })
    }

    pub fn clause<T>(
        &mut self,
        words: &[&str],
        body: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<Option<T>> {
        self.eat_phrase(words)?.then(|| body(self)).transpose()
    }

    /// Takes JSON or DISTINCT, unless it is the name of a column.
    fn eat_modifier(&mut self, word: &str) -> bool {
        ![",", "FROM", "AS"].iter().any(|after| self.sees(1, after)) && self.eat(word)
    }

    fn selector(&mut self) -> Result<Selector<'a>> {
        Ok(Selector { term: self.term()?, alias: self.clause(&["AS"], |parser| parser.name("an alias"))? })
    }

    pub fn ordering(&mut self) -> Result<Ordering<'a>> {
        Ok(Ordering {
            column: self.column()?,
            nearest_to: self.clause(&["ANN", "OF"], Self::value)?,
            descending: !self.eat("ASC") && self.eat("DESC"),
        })
    }

    /// An INSERT, UPDATE or DELETE, if one is next.
    pub fn write(&mut self) -> Result<Option<Write<'a>>> {
        if self.eat_phrase(&["INSERT", "INTO"])? {
            self.insert().map(Some)
        } else if self.eat("UPDATE") {
            self.update().map(Some)
        } else if self.eat("DELETE") {
            self.delete().map(Some)
        } else {
            Ok(None)
        }
    }

    fn insert(&mut self) -> Result<Write<'a>> {
        let table = self.table()?;
        let change = if self.eat("JSON") {
            let document = self.value()?;
            let unset = self.eat("DEFAULT") && !self.eat("NULL");
            if unset {
                self.expect("UNSET")?;
            }
            Change::InsertJson(document, unset)
        } else {
            let columns = self.parenthesized(Self::column)?;
            self.expect("VALUES")?;
            Change::Insert(columns, self.parenthesized(Self::value)?)
        };
        let condition = self.eat_phrase(&["IF", "NOT", "EXISTS"])?.then_some(Condition::NotExists);
        Ok(Write { table, change, using: self.using(true)?, relations: Vec::new(), condition })
    }

    fn update(&mut self) -> Result<Write<'a>> {
        let table = self.table()?;
        let using = self.using(true)?;
        self.expect("SET")?;
        let change = Change::Update(self.assignments()?);
        self.expect("WHERE")?;
        Ok(Write { table, change, using, relations: self.relations()?, condition: self.condition()? })
    }

    /// A column may be changed several times, but not if one of them replaces its value, or two set one field.
    fn assignments(&mut self) -> Result<Vec<(Term<'a>, Term<'a>)>> {
        let (mut replaced, mut fields) = (BTreeMap::new(), BTreeSet::new());
        self.separated(",", |parser| {
            let at = parser.at;
            let name = parser.column()?;
            parser.at = at;
            let (target, value) = parser.assignment()?;
            let is_column = |term: &Term| matches!(term, Term::Column(_));
            let builds_on =
                matches!(&value, Term::Arithmetic(left, _, right) if is_column(left) || is_column(right));
            let replaces = is_column(&target) && !builds_on;
            let repeats =
                matches!(&target, Term::Field(_, field) if !fields.insert((name.clone(), field.clone())));
            if repeats || replaced.insert(name.clone(), replaces).is_some_and(|earlier| earlier || replaces) {
                parser.at = at;
                return Err(parser.error(format!("{name} is given two values")));
            }
            Ok((target, value))
        })
    }

    fn assignment(&mut self) -> Result<(Term<'a>, Term<'a>)> {
        let target = self.target()?;
        if let Term::Column(name) = &target
            && let Some((_, operator)) =
                [("+=", '+'), ("-=", '-')].into_iter().find(|(text, _)| self.eat(text))
        {
            let value =
                Term::Arithmetic(Box::new(Term::Column(name.clone())), operator, Box::new(self.value()?));
            return Ok((target, value));
        }
        self.expect("=")?;
        Ok((target, self.value()?))
    }

    fn delete(&mut self) -> Result<Write<'a>> {
        let targets = if self.sees(0, "FROM") { Vec::new() } else { self.separated(",", Self::target)? };
        self.expect("FROM")?;
        let table = self.table()?;
        let using = self.using(false)?;
        self.expect("WHERE")?;
        let relations = self.relations()?;
        Ok(Write { table, change: Change::Delete(targets), using, relations, condition: self.condition()? })
    }

    fn condition(&mut self) -> Result<Option<Condition<'a>>> {
        self.clause(&["IF"], |parser| match parser.eat("EXISTS") {
            true => Ok(Condition::Exists),
            false => parser.separated("AND", Self::column_condition).map(Condition::Columns),
        })
    }

    fn using(&mut self, takes_ttl: bool) -> Result<Using<'a>> {
        let mut using = Using::default();
        let mut more = self.eat("USING");
        while more {
            let slot = if self.sees(0, "TIMESTAMP") {
                &mut using.timestamp
            } else if takes_ttl && self.sees(0, "TTL") {
                &mut using.ttl
            } else {
                return Err(self.expected(if takes_ttl { "TTL or TIMESTAMP" } else { "TIMESTAMP" }));
            };
            if slot.is_some() {
                return Err(self.error("USING sets this twice"));
            }
            self.at += 1;
            *slot = Some(self.integer_or_marker()?);
            more = self.eat("AND");
        }
        Ok(using)
    }

    pub fn batch(&mut self) -> Result<Batch<'a>> {
        let kinds = [("UNLOGGED", BatchKind::Unlogged), ("COUNTER", BatchKind::Counter)];
        let kind =
            kinds.into_iter().find(|(word, _)| self.eat(word)).map_or(BatchKind::Logged, |(_, kind)| kind);
        self.expect("BATCH")?;
        let using = self.using(true)?;
        let mut writes = Vec::new();
        while !self.eat_phrase(&["APPLY", "BATCH"])? {
            writes.push(self.write()?.ok_or_else(|| self.expected("INSERT, UPDATE, DELETE or APPLY BATCH"))?);
            self.eat(";");
        }
        Ok(Batch { kind, using, writes })
    }
}
