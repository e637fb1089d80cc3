//! Statements that change the schema.
//!
//! Preparing one checks all that the text alone decides. Evaluating it checks
//! the rest against a schema, and is repeated if another change wins the race.

use std::sync::Arc;

use super::options::{Setting, TableOptions};
use super::replication::Requested;
use super::{Column, Keyspace, Schema, SchemaChange, Table, user_type};
use crate::error::{Error, Result, invalid, unsupported};
use crate::syntax::ast::{self, Alteration, Definition, Properties, QualifiedName, TypeAction};
use crate::types::Type;
use crate::{limits, shard, system};

/// CREATE, ALTER, DROP or TRUNCATE, of a keyspace, a table or a type.
#[derive(Debug)]
pub struct SchemaStatement {
    keyspace: String,
    /// `IF EXISTS` or `IF NOT EXISTS`.
    lenient: bool,
    action: Action,
}

#[derive(Debug)]
enum Action {
    CreateKeyspace(Option<Requested>, bool),
    AlterKeyspace(Option<Requested>, Option<bool>),
    DropKeyspace,
    CreateTable(Table),
    AlterTable(String, Edit),
    DropTable(String),
    Truncate(String),
    Type(String, TypeAction),
}

/// The flags are the `IF [NOT] EXISTS` that concerns the columns.
#[derive(Debug)]
enum Edit {
    Add(Vec<Column>, bool),
    Drop(Vec<String>, bool),
    Rename(Vec<(String, String)>, bool),
    Options(TableOptions),
}

impl SchemaStatement {
    pub(crate) fn new(
        Definition { action, lenient }: &Definition,
        text: &str,
        keyspace_of: impl FnOnce(&QualifiedName) -> Result<String>,
    ) -> Result<Self> {
        use ast::Action::*;
        let keyspace = match action {
            CreateKeyspace(name, _) | AlterKeyspace(name, _) | DropKeyspace(name) => name.to_string(),
            CreateTable(table, _)
            | AlterTable(table, _)
            | DropTable(table)
            | Truncate(table)
            | Type(table, _) => keyspace_of(table)?,
        };
        system::refuse_change(&keyspace)?;
        let action = match action {
            CreateKeyspace(name, properties) => {
                check_name(name).map_err(Error::Invalid)?;
                let (replication, durable_writes) = keyspace_options(properties, text)?;
                Action::CreateKeyspace(replication, durable_writes.unwrap_or(true))
            }
            AlterKeyspace(_, properties) => {
                let (replication, durable_writes) = keyspace_options(properties, text)?;
                Action::AlterKeyspace(replication, durable_writes)
            }
            DropKeyspace(_) => Action::DropKeyspace,
            CreateTable(name, definition) => {
                check_name(&name.name).map_err(Error::Config)?;
                let mut table = Table::define(&keyspace, &name.name, definition)?;
                TableOptions::new(&definition.properties.options, text)?.apply(&mut table);
                table.check_counters(Error::Invalid)?;
                Action::CreateTable(table)
            }
            AlterTable(table, alteration) => {
                Action::AlterTable(table.name.to_string(), Edit::new(alteration, text)?)
            }
            DropTable(table) => Action::DropTable(table.name.to_string()),
            Truncate(table) => Action::Truncate(table.name.to_string()),
            Type(name, action) => Action::Type(name.name.to_string(), action.clone()),
        };
        Ok(Self { keyspace, lenient: *lenient, action })
    }

    /// What this statement does to `schema`; `None` if nothing. `random` becomes a new table's id.
    pub fn evaluate(
        &self,
        schema: &Schema,
        datacenters: &[&str],
        random: u128,
    ) -> Result<Option<SchemaChange>> {
        let name = || self.keyspace.clone();
        let excuse = |error| if self.lenient { Ok(None) } else { Err(error) };
        let exists = |table: &str| excuse(Error::AlreadyExists { keyspace: name(), table: table.into() });
        let change = match (&self.action, schema.keyspace(&self.keyspace)) {
            (Action::CreateKeyspace(..), Some(_)) => return exists(""),
            (Action::CreateKeyspace(requested, durable_writes), None) => SchemaChange::PutKeyspace {
                name: name(),
                replication: match requested {
                    Some(requested) => requested.resolve(datacenters, None)?,
                    None => {
                        Keyspace::automatic_replication(datacenters.iter().map(|&name| (name, usize::MAX)))
                    }
                },
                automatic: requested.is_none(),
                durable_writes: *durable_writes,
            },
            (Action::CreateTable(_) | Action::Type(_, TypeAction::Create(_)), None) => {
                return Err(schema.no_keyspace(&self.keyspace));
            }
            (Action::Type(name, action), Some(keyspace)) => {
                return user_type::evaluate(keyspace, name, action, self.lenient);
            }
            (_, None) => return excuse(schema.no_keyspace(&self.keyspace)),
            (Action::AlterKeyspace(requested, durable_writes), Some(old)) => {
                let chosen = (!old.automatic).then_some(&old.replication);
                let automatic = old.automatic && requested.is_none();
                let replication = match requested {
                    Some(requested) => requested.resolve(datacenters, chosen)?,
                    None => old.replication.clone(),
                };
                let durable_writes = durable_writes.unwrap_or(old.durable_writes);
                if (&replication, automatic, durable_writes) == old.settings() {
                    return Ok(None);
                }
                SchemaChange::PutKeyspace { name: name(), replication, automatic, durable_writes }
            }
            (Action::DropKeyspace, Some(_)) => SchemaChange::DropKeyspace { name: name() },
            (Action::CreateTable(table), Some(keyspace)) => {
                if keyspace.tables.contains_key(&table.name) {
                    return exists(&table.name);
                }
                let mut table = table.clone();
                table.bind_types(&keyspace.types)?;
                shard::check(&table, None)?;
                // The storage id makes the uuid unique even if the random bits repeat.
                let bits =
                    xxhash_rust::xxh3::xxh3_128_with_seed(&random.to_be_bytes(), schema.next_storage.0);
                table.id = uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid().as_u128();
                table.storage = schema.next_storage;
                SchemaChange::PutTable(Arc::new(table))
            }
            (
                Action::AlterTable(table, _) | Action::DropTable(table) | Action::Truncate(table),
                Some(keyspace),
            ) => match schema.require_table(&self.keyspace, table) {
                Ok(table) => return self.change_table(table, keyspace, schema),
                Err(error) => return excuse(error),
            },
        };
        Ok(Some(change))
    }

    fn change_table(
        &self,
        old: &Table,
        keyspace: &Keyspace,
        schema: &Schema,
    ) -> Result<Option<SchemaChange>> {
        let mut table = old.clone();
        match &self.action {
            Action::AlterTable(_, edit) => {
                edit.apply(&mut table)?;
                table.bind_types(&keyspace.types)?;
                table.check_counters(Error::Config)?;
                shard::check(&table, Some(old))?;
            }
            Action::Truncate(_) => table.storage = schema.next_storage,
            _ => return Ok(Some(SchemaChange::DropTable { keyspace: table.keyspace, name: table.name })),
        }
        Ok((table != *old).then(|| SchemaChange::PutTable(Arc::new(table))))
    }
}

impl Edit {
    fn new(alteration: &Alteration, text: &str) -> Result<Self> {
        Ok(match alteration {
            Alteration::Add { columns, lenient } => {
                Self::Add(columns.iter().map(Column::define).collect::<Result<_>>()?, *lenient)
            }
            Alteration::Drop { timestamp: Some(_), .. } => {
                return Err(unsupported!("dropping a column USING TIMESTAMP"));
            }
            Alteration::Drop { columns, lenient, .. } => {
                Self::Drop(columns.iter().map(ToString::to_string).collect(), *lenient)
            }
            Alteration::Rename { pairs, lenient } => Self::Rename(
                pairs.iter().map(|(from, to)| (from.to_string(), to.to_string())).collect(),
                *lenient,
            ),
            Alteration::With(properties) => Self::Options(TableOptions::new(&properties.options, text)?),
            Alteration::ChangeType => {
                return Err(invalid!("a column's type cannot change; add a new column instead"));
            }
            Alteration::Mask => return Err(unsupported!("data masking")),
            Alteration::DropCompactStorage => return Err(unsupported!("COMPACT STORAGE")),
        })
    }

    fn apply(&self, table: &mut Table) -> Result<()> {
        match self {
            Self::Add(columns, lenient) => {
                columns.iter().try_for_each(|column| match table.column(&column.name) {
                    Some(_) if *lenient => Ok(()),
                    _ => table.add_column(column.clone()),
                })
            }
            Self::Drop(columns, lenient) => columns.iter().try_for_each(|name| match table.column(name) {
                None if *lenient => Ok(()),
                _ => table.drop_column(name),
            }),
            Self::Rename(pairs, lenient) => {
                pairs.iter().try_for_each(|(from, to)| match table.column(from) {
                    None if *lenient => Ok(()),
                    _ => table.rename_column(from, to),
                })
            }
            Self::Options(options) => {
                options.apply(table);
                Ok(())
            }
        }
    }
}

fn keyspace_options(properties: &Properties, text: &str) -> Result<(Option<Requested>, Option<bool>)> {
    let settings = Setting::all(&properties.options, &["replication", "durable_writes"], text)?;
    let replication =
        settings.get("replication").map(|setting| Requested::new(setting.map()?)).transpose()?;
    let durable_writes =
        settings.get("durable_writes").map(|setting| setting.scalar(&Type::Boolean)).transpose()?;
    Ok((replication, durable_writes.map(|flag| flag == [1])))
}

/// Names end up in URLs and file names, so they are plainer than those of columns.
fn check_name(name: &str) -> Result<(), String> {
    if name.len() <= limits::OBJECT_NAME
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        return Ok(());
    }
    Err(format!(
        "\"{name}\" cannot name a keyspace or table: use up to {} letters, digits and _",
        limits::OBJECT_NAME
    ))
}
