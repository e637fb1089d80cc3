//! The names in the schema, fetched when Tab first needs them at each prompt.

use std::cell::OnceCell;
use std::sync::Arc;
use std::time::Duration;

use scylla::client::session::Session;
use scylla::statement::Statement;
use tokio::runtime::Handle;

use crate::client::{Client, ClientError, select};

/// The keyboard is dead meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Names {
    pub keyspaces: Vec<String>,
    /// Each after its keyspace and table.
    pub columns: Vec<(String, String, String)>,
    /// Each after its keyspace.
    pub types: Vec<(String, String)>,
}

pub struct Catalog {
    pub current: Option<String>,
    session: Arc<Session>,
    runtime: Handle,
    names: OnceCell<Names>,
}

impl Catalog {
    pub fn new(client: &Client) -> Catalog {
        Catalog {
            current: client.session.get_keyspace().map(|name| name.to_string()),
            session: client.session.clone(),
            runtime: client.runtime.handle().clone(),
            names: OnceCell::new(),
        }
    }

    /// None while the node is away. The next statement will say why.
    pub fn names(&self) -> &Names {
        self.names.get_or_init(|| self.runtime.block_on(self.fetch()).unwrap_or_default())
    }

    async fn fetch(&self) -> Result<Names, ClientError> {
        let query = |columns, table| {
            let mut query =
                Statement::new(format!("SELECT keyspace_name{columns} FROM system_schema.{table}"));
            query.set_request_timeout(Some(PATIENCE));
            query
        };
        let keyspaces: Vec<(String,)> = select(&self.session, query("", "keyspaces")).await?;
        Ok(Names {
            keyspaces: keyspaces.into_iter().map(|(name,)| name).collect(),
            columns: select(&self.session, query(", table_name, column_name", "columns")).await?,
            types: select(&self.session, query(", type_name", "types")).await?,
        })
    }
}
