//! Prepared statements.
//!
//! An id is a hash of the text, so it is the same on every node and after every restart. The node
//! keeps the texts; each core keeps its own plans, and makes them anew when the schema has changed.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use gyre_query::{Plan, Prepared, prepare};
use parking_lot::Mutex;
use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_128_with_seed};

use super::cql::describe_columns;
use super::http::Shape;
use crate::cluster::View;
use crate::core::{Core, Routes};
use crate::error::RequestError;

/// A longer text that was not prepared most likely holds its values.
const LONGEST_CACHED: usize = 16 << 10;

pub(super) struct Statement {
    pub prepared: Prepared,
    /// The result's columns as the native protocol describes them.
    pub columns: Vec<u8>,
    /// The same for HTTP, once that has needed them.
    pub shape: OnceCell<Shape>,
    schema_version: u128,
}

impl Statement {
    fn new(text: &str, keyspace: Option<&str>, view: &View) -> Result<Self, RequestError> {
        let prepared = prepare(text, keyspace, &view.schema)?;
        Ok(Self {
            columns: describe_columns(&prepared.columns),
            shape: OnceCell::new(),
            prepared,
            schema_version: view.schema_version,
        })
    }
}

struct Text {
    text: String,
    keyspace: Option<String>,
}

pub(crate) struct Texts(Mutex<Recent<Arc<Text>>>);

impl Texts {
    pub fn new(bytes: usize) -> Self {
        Self(Mutex::new(Recent::new(bytes)))
    }
}

pub(crate) struct Statements(RefCell<Recent<Rc<Statement>>>);

impl Statements {
    pub fn new(bytes: usize) -> Self {
        Self(RefCell::new(Recent::new(bytes)))
    }

    fn keep(&self, id: u128, statement: Statement) -> Rc<Statement> {
        let (size, statement) =
            (statement.prepared.heap_size + 4 * statement.columns.len(), Rc::new(statement));
        self.0.borrow_mut().insert(id, statement.clone(), size);
        statement
    }
}

impl Core {
    pub(super) fn prepare(
        &self,
        text: &str,
        keyspace: Option<&str>,
    ) -> Result<(u128, Rc<Statement>), RequestError> {
        let statement = Statement::new(text, keyspace, &self.routes().view)?;
        let keyspace = keyspace.filter(|_| statement.prepared.uses_current_keyspace);
        let mut hash = Xxh3::new();
        for part in [keyspace.unwrap_or_default(), "\0", text] {
            hash.update(part.as_bytes());
        }
        let (id, size) = (hash.digest128(), text.len() + 256);
        let text = Text { text: text.into(), keyspace: keyspace.map(String::from) };
        self.node.texts.0.lock().insert(id, Arc::new(text), size);
        Ok((id, self.statements.keep(id, statement)))
    }

    /// The text of a prepared statement, unless it has been forgotten.
    pub(super) fn text_of(&self, id: u128) -> Option<String> {
        self.node.texts.0.lock().get(id).map(|text| text.text.clone())
    }

    /// The view that a client's statement is planned under, if the node takes statements.
    #[inline]
    pub(super) fn routes_for_client(&self) -> Result<Rc<Routes>, RequestError> {
        Some(self.routes()).filter(|routes| routes.phase.serves()).ok_or(RequestError::NotServing)
    }

    /// A statement that was not prepared.
    pub(super) fn statement_from(
        &self,
        text: &str,
        keyspace: Option<&str>,
    ) -> Result<Statement, RequestError> {
        Statement::new(text, keyspace, &self.routes_for_client()?.view)
    }

    /// The same for a client that cannot prepare, and so sends a text many times.
    #[inline]
    pub(super) fn cached_statement(
        &self,
        text: &str,
        keyspace: Option<&str>,
    ) -> Result<Rc<Statement>, RequestError> {
        let view = &self.routes_for_client()?.view;
        // The seed keeps these apart from drivers' ids, whose old plans tell when a result has changed shape.
        let id = xxh3_128_with_seed(text.as_bytes(), keyspace.map_or(1, |name| xxh3_64(name.as_bytes())));
        let known = self.statements.0.borrow_mut().get(id);
        if let Some(statement) = known.filter(|statement| statement.schema_version == view.schema_version) {
            return Ok(statement);
        }
        let new = Statement::new(text, keyspace, view)?;
        let may_recur = !new.prepared.variables.is_empty() || matches!(new.prepared.plan, Plan::Select(_));
        Ok(if may_recur && text.len() <= LONGEST_CACHED {
            self.statements.keep(id, new)
        } else {
            Rc::new(new)
        })
    }

    #[inline]
    pub(super) fn statement(&self, id: u128) -> Result<Rc<Statement>, RequestError> {
        let view = &self.routes_for_client()?.view;
        let known = self.statements.0.borrow_mut().get(id);
        match known {
            Some(statement) if statement.schema_version == view.schema_version => Ok(statement),
            outdated => self.plan_again(id, outdated, view),
        }
    }

    #[cold]
    fn plan_again(
        &self,
        id: u128,
        old: Option<Rc<Statement>>,
        view: &View,
    ) -> Result<Rc<Statement>, RequestError> {
        let text = self.node.texts.0.lock().get(id).ok_or(RequestError::Unprepared(id))?;
        let new = Statement::new(&text.text, text.keyspace.as_deref(), view)?;
        let shape = |statement: &Statement| (statement.prepared.variables.clone(), statement.columns.clone());
        let is_other = old.is_some_and(|old| shape(&old) != shape(&new));
        let new = self.statements.keep(id, new);
        // Makes a driver refresh what it knows of the markers and the columns.
        if is_other { Err(RequestError::Unprepared(id)) } else { Ok(new) }
    }
}

/// A cache in two generations. What is not used during a whole generation is forgotten.
struct Recent<T> {
    young: BTreeMap<u128, (T, usize)>,
    old: BTreeMap<u128, (T, usize)>,
    young_bytes: usize,
    capacity: usize,
}

impl<T: Clone> Recent<T> {
    fn new(capacity: usize) -> Self {
        Self { young: BTreeMap::new(), old: BTreeMap::new(), young_bytes: 0, capacity }
    }

    #[inline]
    fn get(&mut self, id: u128) -> Option<T> {
        if let Some((value, _)) = self.young.get(&id) {
            return Some(value.clone());
        }
        let (value, size) = self.old.remove(&id)?;
        self.insert(id, value.clone(), size);
        Some(value)
    }

    fn insert(&mut self, id: u128, value: T, size: usize) {
        if self.young_bytes > self.capacity / 2 {
            (self.old, self.young_bytes) = (std::mem::take(&mut self.young), 0);
        }
        self.young_bytes += size;
        self.young_bytes -= self.young.insert(id, (value, size)).map_or(0, |(_, replaced)| replaced);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_keeps_what_is_used_and_stays_small() {
        let mut cache = Recent::new(100);
        cache.insert(0, "hot", 10);
        for id in 1..1000 {
            cache.insert(id, "cold", 10);
            assert_eq!(cache.get(0), Some("hot"));
            assert!(cache.young.len() + cache.old.len() <= 12);
        }
        assert_eq!(cache.get(1), None);
    }
}
