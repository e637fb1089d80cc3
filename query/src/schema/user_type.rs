//! CREATE, ALTER and DROP TYPE. Fields are only ever added or renamed, so stored values stay valid.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Keyspace, SchemaChange, Table};
use crate::error::{Result, did_you_mean, invalid, require};
use crate::limits;
use crate::syntax::ast::TypeAction;
use crate::types::{Type, UserType};

/// What the statement does to the type `name` of `keyspace`; `None` if nothing.
pub(super) fn evaluate(
    keyspace: &Keyspace,
    name: &str,
    action: &TypeAction,
    lenient: bool,
) -> Result<Option<SchemaChange>> {
    let old = keyspace.types.get(name);
    let mut user = match (action, old) {
        (TypeAction::Create(_), None) => {
            require!(Type::scalar(name).is_none(), "{name} is a built-in type; choose another name");
            let keyspace = Some(keyspace.name.clone());
            UserType { keyspace, name: name.into(), field_names: Vec::new(), fields: Vec::new() }
        }
        (TypeAction::Create(_), Some(_)) | (_, None) if lenient => return Ok(None),
        (TypeAction::Create(_), Some(_)) => {
            return Err(invalid!("type {name} already exists; add IF NOT EXISTS if that is fine"));
        }
        _ => UserType::clone(keyspace.require_type(name)?),
    };
    match action {
        TypeAction::Create(fields) => {
            require!(fields.len() <= limits::COLUMNS, "a type may have at most {} fields", limits::COLUMNS);
            fields.iter().try_for_each(|(field, ty)| add_field(&mut user, field, ty, keyspace))?;
        }
        TypeAction::Add(field, _, true) if user.position(field).is_ok() => {}
        TypeAction::Add(field, ty, _) => {
            // A key's bytes give its token, and they would differ by the new field's null.
            let keyed = |table: &&Arc<Table>| table.partition_key().iter().any(|column| column.ty.uses(name));
            if let Some(table) = keyspace.tables.values().find(keyed) {
                return Err(invalid!("type {name} is in the partition key of {table}, so it cannot grow"));
            }
            add_field(&mut user, field, ty, keyspace)?;
        }
        TypeAction::Rename(pairs, lenient) => {
            let found = pairs.iter().map(|(from, to)| Ok((user.position(from)?, to)));
            for (index, to) in found.filter(|found| found.is_ok() || !lenient).collect::<Result<Vec<_>>>()? {
                user.field_names[index].clone_from(to);
            }
        }
        TypeAction::ChangeType => {
            return Err(invalid!("a field's type cannot change; add a new field instead"));
        }
        TypeAction::Drop => {
            if let Some(user) = keyspace.user_of(name) {
                return Err(invalid!("type {name} cannot be dropped while {user} uses it"));
            }
            return Ok(Some(SchemaChange::DropType { keyspace: keyspace.name.clone(), name: name.into() }));
        }
    }
    let mut names = BTreeSet::new();
    if let Some(twice) = user.field_names.iter().find(|field| !names.insert(*field)) {
        return Err(invalid!("type {name} cannot have two fields named {twice}"));
    }
    let definition = Arc::new(user);
    if old == Some(&definition) {
        return Ok(None);
    }
    Type::User(Arc::clone(&definition)).check()?;
    let mut after = keyspace.clone();
    after.put_type(&definition);
    after.types.values().try_for_each(|user| Type::User(Arc::clone(user)).check())?;
    after.tables.values().try_for_each(|table| Table::clone(table).bind_types(&after.types))?;
    Ok(Some(SchemaChange::PutType { keyspace: after.name, definition }))
}

fn add_field(user: &mut UserType, name: &str, ty: &Type, keyspace: &Keyspace) -> Result<()> {
    require!(*ty != Type::Counter, "a counter must be a column of its own, not the field {name}");
    let ty = ty.declared()?.bound(&keyspace.name, &keyspace.types)?;
    require!(!matches!(ty, Type::User(_)), "a type inside another must be frozen; write {name} frozen<{ty}>");
    require!(!ty.uses(&user.name), "the field {name} would make type {} hold itself", user.name);
    user.field_names.push(name.into());
    user.fields.push(ty);
    Ok(())
}

impl Keyspace {
    pub(crate) fn require_type(&self, name: &str) -> Result<&Arc<UserType>> {
        self.types.get(name).ok_or_else(|| {
            let hint = did_you_mean(name, self.types.keys().map(String::as_str));
            invalid!("keyspace {} has no type {name}{hint}", self.name)
        })
    }

    /// Its types by name, but each after those that it uses.
    pub(crate) fn types_in_order(&self) -> Vec<&Arc<UserType>> {
        fn depth(ty: &Type) -> usize {
            let inside = ty.parts().into_iter().map(depth).max().unwrap_or(0);
            inside + usize::from(matches!(ty.thawed(), Type::User(_)))
        }
        let mut types: Vec<_> = self.types.values().collect();
        types.sort_by_cached_key(|user| user.fields.iter().map(depth).max());
        types
    }

    /// Names a table or type that uses the type `name`.
    fn user_of(&self, name: &str) -> Option<String> {
        let table =
            self.tables.values().find(|table| table.columns.iter().any(|column| column.ty.uses(name)));
        let user = self.types.values().find(|user| user.fields.iter().any(|field| field.uses(name)));
        table.map(|table| format!("table {table}")).or(user.map(|user| format!("type {}", user.name)))
    }

    pub(super) fn put_type(&mut self, definition: &Arc<UserType>) {
        let uses = |ty: &Type| ty.uses(&definition.name);
        for user in self.types.values_mut().filter(|user| user.fields.iter().any(uses)) {
            Arc::make_mut(user).fields.iter_mut().for_each(|field| *field = field.with(definition));
        }
        for table in self.tables.values_mut().filter(|table| table.columns.iter().any(|it| uses(&it.ty))) {
            Arc::make_mut(table).columns.iter_mut().for_each(|column| column.ty = column.ty.with(definition));
        }
        self.types.insert(definition.name.clone(), Arc::clone(definition));
    }
}
