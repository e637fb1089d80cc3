//! The grammar of statements that change the schema.

use super::ast::{
    Action, Alteration, ColumnDefinition, CreateTable, Definition, LiteralKind, Name, PrimaryKey, Properties,
    Property, Term, TypeAction,
};
use super::parser::Parser;
use crate::error::Result;

const IF_EXISTS: &[&str] = &["IF", "EXISTS"];
const IF_NOT_EXISTS: &[&str] = &["IF", "NOT", "EXISTS"];

impl<'a> Parser<'a> {
    /// A statement about a keyspace, table or type, if one is next.
    pub fn definition(&mut self) -> Result<Option<Definition<'a>>> {
        if self.eat("TRUNCATE") {
            let _ = self.eat("TABLE") || self.eat("COLUMNFAMILY");
            return Ok(Some(Definition { action: Action::Truncate(self.table()?), lenient: false }));
        }
        let (create, alter) = (self.sees(0, "CREATE"), self.sees(0, "ALTER"));
        let keyspace = self.sees(1, "KEYSPACE") || self.sees(1, "SCHEMA");
        let table = self.sees(1, "TABLE") || self.sees(1, "COLUMNFAMILY");
        let user_type = self.sees(1, "TYPE");
        if !(create || alter || self.sees(0, "DROP")) || !(keyspace || table || user_type) {
            return Ok(None);
        }
        self.at += 2;
        let lenient = self.eat_phrase(if create { IF_NOT_EXISTS } else { IF_EXISTS })?;
        let action = match (keyspace, create, alter) {
            _ if user_type => Action::Type(self.qualified_name("a type")?, self.type_action(create, alter)?),
            (true, true, _) => Action::CreateKeyspace(self.name("a keyspace")?, self.with(false)?),
            (true, _, true) => {
                let name = self.name("a keyspace")?;
                self.expect("WITH")?;
                Action::AlterKeyspace(name, self.properties(false)?)
            }
            (true, ..) => Action::DropKeyspace(self.name("a keyspace")?),
            (_, true, _) => Action::CreateTable(self.table()?, self.create_table()?),
            (_, _, true) => Action::AlterTable(self.table()?, self.alteration()?),
            _ => Action::DropTable(self.table()?),
        };
        Ok(Some(Definition { action, lenient }))
    }

    /// The feature that the next statement belongs to, if its leading words are enough to refuse it.
    pub fn other_feature(&self) -> Option<&'static str> {
        const ROLES: &str = "roles and permissions";
        const VERBS: [(&str, &str); 4] =
            [("GRANT", ROLES), ("REVOKE", ROLES), ("LIST", ROLES), ("ADD", ROLES)];
        const OBJECTS: [(&str, &str); 9] = [
            ("INDEX", "secondary indexes"),
            ("CUSTOM", "secondary indexes"),
            ("MATERIALIZED", "materialized views"),
            ("FUNCTION", "user-defined functions"),
            ("AGGREGATE", "user-defined aggregates"),
            ("TRIGGER", "triggers"),
            ("ROLE", ROLES),
            ("USER", ROLES),
            ("IDENTITY", ROLES),
        ];
        let find = |features: &[(&str, &'static str)], ahead| {
            features.iter().find(|(word, _)| self.sees(ahead, word)).map(|&(_, feature)| feature)
        };
        if ["CREATE", "ALTER", "DROP"].iter().any(|verb| self.sees(0, verb)) {
            find(&OBJECTS, if self.sees(1, "OR") && self.sees(2, "REPLACE") { 3 } else { 1 })
        } else {
            find(&VERBS, 0)
        }
    }

    fn type_action(&mut self, create: bool, alter: bool) -> Result<TypeAction> {
        if create {
            self.expect("(")?;
            let mut fields = vec![(self.name("a field")?.into(), self.ty()?)];
            while self.commas() && !self.sees(0, ")") {
                fields.push((self.name("a field")?.into(), self.ty()?));
            }
            self.expect(")").map(|()| TypeAction::Create(fields))
        } else if !alter {
            Ok(TypeAction::Drop)
        } else if self.eat("ADD") {
            let lenient = self.eat_phrase(IF_NOT_EXISTS)?;
            Ok(TypeAction::Add(self.name("a field")?.into(), self.ty()?, lenient))
        } else if self.eat("RENAME") {
            let lenient = self.eat_phrase(IF_EXISTS)?;
            let pairs = self.renamings()?.into_iter().map(|(from, to)| (from.into(), to.into()));
            Ok(TypeAction::Rename(pairs.collect(), lenient))
        } else if self.eat("ALTER") {
            self.name("a field")?;
            self.expect("TYPE")?;
            self.ty().map(|_| TypeAction::ChangeType)
        } else {
            Err(self.expected("ADD or RENAME"))
        }
    }

    /// Definitions may have spare commas between and after them.
    fn commas(&mut self) -> bool {
        let at = self.at;
        while self.eat(",") {}
        self.at > at
    }

    fn renamings(&mut self) -> Result<Vec<(Name<'a>, Name<'a>)>> {
        self.separated("AND", |parser| {
            let from = parser.column()?;
            parser.expect("TO")?;
            Ok((from, parser.column()?))
        })
    }

    fn create_table(&mut self) -> Result<CreateTable<'a>> {
        let (mut columns, mut keys) = (Vec::new(), Vec::new());
        self.expect("(")?;
        loop {
            if self.eat_phrase(&["PRIMARY", "KEY"])? {
                keys.push(self.primary_key()?);
            } else {
                let column = self.column_definition()?;
                if self.eat_phrase(&["PRIMARY", "KEY"])? {
                    keys.push(PrimaryKey { partition: vec![column.name.clone()], clustering: Vec::new() });
                }
                columns.push(column);
            }
            let comma = self.commas();
            if self.eat(")") {
                return Ok(CreateTable { columns, keys, properties: self.with(true)? });
            } else if !comma {
                return Err(self.expected("',' or ')'"));
            }
        }
    }

    fn primary_key(&mut self) -> Result<PrimaryKey<'a>> {
        self.expect("(")?;
        let partition =
            if self.sees(0, "(") { self.parenthesized(Self::column)? } else { vec![self.column()?] };
        let clustering =
            self.clause(&[","], |parser| parser.separated(",", Self::column))?.unwrap_or_default();
        self.expect(")").map(|()| PrimaryKey { partition, clustering })
    }

    fn column_definition(&mut self) -> Result<ColumnDefinition<'a>> {
        Ok(ColumnDefinition {
            name: self.column()?,
            ty: self.ty()?,
            is_static: self.eat("STATIC"),
            masked: self.mask()?,
        })
    }

    fn mask(&mut self) -> Result<bool> {
        Ok(self.clause(&["MASKED", "WITH"], Self::term)?.is_some())
    }

    fn with(&mut self, new_table: bool) -> Result<Properties<'a>> {
        Ok(self.clause(&["WITH"], |parser| parser.properties(new_table))?.unwrap_or_default())
    }

    fn properties(&mut self, new_table: bool) -> Result<Properties<'a>> {
        let mut properties = Properties::default();
        loop {
            if new_table && self.eat_phrase(&["CLUSTERING", "ORDER", "BY"])? {
                properties.clustering_order.extend(self.parenthesized(Self::ordering)?);
            } else if new_table && self.eat_phrase(&["COMPACT", "STORAGE"])? {
                properties.compact_storage = true;
            } else {
                let (offset, name) = (self.offset(), self.name("an option")?);
                self.expect("=")?;
                let value = match self.term()? {
                    Term::Column(word) => Term::Literal(LiteralKind::String, word),
                    value => value,
                };
                properties.options.push(Property { name, value, offset });
            }
            if !self.eat("AND") {
                return Ok(properties);
            }
        }
    }

    /// Items with commas between them, in parentheses or not.
    fn one_or_more<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.sees(0, "(") { self.parenthesized(item) } else { self.separated(",", item) }
    }

    fn alteration(&mut self) -> Result<Alteration<'a>> {
        if self.eat("ADD") {
            let lenient = self.eat_phrase(IF_NOT_EXISTS)?;
            Ok(Alteration::Add { lenient, columns: self.one_or_more(Self::column_definition)? })
        } else if self.sees(0, "DROP") && self.sees(1, "COMPACT") && self.sees(2, "STORAGE") {
            self.at += 3;
            Ok(Alteration::DropCompactStorage)
        } else if self.eat("DROP") {
            Ok(Alteration::Drop {
                lenient: self.eat_phrase(IF_EXISTS)?,
                columns: self.one_or_more(Self::column)?,
                timestamp: self.clause(&["USING", "TIMESTAMP"], Self::integer_or_marker)?,
            })
        } else if self.eat("RENAME") {
            let lenient = self.eat_phrase(IF_EXISTS)?;
            Ok(Alteration::Rename { pairs: self.renamings()?, lenient })
        } else if self.eat("WITH") {
            self.properties(false).map(Alteration::With)
        } else if self.eat("ALTER") {
            self.eat_phrase(IF_EXISTS)?;
            self.column()?;
            if self.mask()? || self.eat_phrase(&["DROP", "MASKED"])? {
                return Ok(Alteration::Mask);
            }
            self.expect("TYPE")?;
            self.ty().map(|_| Alteration::ChangeType)
        } else {
            Err(self.expected("ADD, DROP, RENAME or WITH"))
        }
    }
}
