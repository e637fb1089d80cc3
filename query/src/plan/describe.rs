//! DESCRIBE: lists what a schema holds, or gives the statements that would create it, in an order
//! in which they can be run.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;

use gyre_ring::{Node, Placement, Replication, Ring, Token, Weight};

use super::{Catalog, Rows, SelectOptions};
use crate::error::{Error, Result, invalid, require, unsupported};
use crate::expression::ColumnSpec;
use crate::limits;
use crate::schema::{Schema, Table, create_keyspace, create_table, create_type};
use crate::syntax::ast::{Description, Kind};
use crate::syntax::quote_name;
use crate::system::{self, ClusterView, NodeView};
use crate::types::{Type, UserType, wire};

/// The plan of a DESCRIBE.
#[derive(Debug)]
pub struct Describe {
    schema: Schema,
    /// Each with its keyspace. `None` for the cluster.
    objects: Option<Vec<(String, Object)>>,
    statements: bool,
    /// That of the current keyspace, whose ranges a description of the cluster lists.
    replication: Option<Replication>,
}

#[derive(Debug)]
enum Object {
    Keyspace,
    Type(Arc<UserType>),
    Table(Arc<Table>),
}

/// What a keyspace holds of one kind.
fn contents(schema: &Schema, keyspace: &str, kind: Kind) -> Vec<Object> {
    let own = schema.keyspace(keyspace).into_iter();
    match kind {
        Kind::Type => own.flat_map(|own| own.types_in_order()).cloned().map(Object::Type).collect(),
        Kind::Table => {
            let mut tables: Vec<_> = own.flat_map(|own| own.tables.values().cloned()).collect();
            tables.extend(system::tables(keyspace).cloned());
            tables.sort_by(|a, b| a.name.cmp(&b.name));
            tables.into_iter().map(Object::Table).collect()
        }
        Kind::Function | Kind::Aggregate => Vec::new(),
    }
}

impl Describe {
    pub(super) fn new(description: &Description, catalog: &mut Catalog) -> Result<Self> {
        let schema = catalog.schema;
        let whole = |keyspace: &str| {
            let inside =
                [Kind::Type, Kind::Table].into_iter().flat_map(|kind| contents(schema, keyspace, kind));
            [Object::Keyspace].into_iter().chain(inside).collect()
        };
        let each = |keyspaces: &[&str], objects: &dyn Fn(&str) -> Vec<Object>| {
            let objects =
                keyspaces.iter().flat_map(|&name| objects(name).into_iter().map(move |it| (name.into(), it)));
            objects.collect::<Vec<_>>()
        };
        let own: Vec<_> = schema.keyspaces().map(|keyspace| keyspace.name.as_str()).collect();
        let mut all = [&own[..], &system::KEYSPACES].concat();
        all.sort_unstable();

        let objects = match description {
            Description::Cluster => {
                catalog.used_current = true;
                let replication =
                    catalog.current.and_then(|name| Some(schema.keyspace(name)?.replication.clone()));
                return Ok(Self { schema: Schema::default(), objects: None, statements: false, replication });
            }
            Description::Keyspaces => each(&all, &|_| vec![Object::Keyspace]),
            Description::Schema { full } => each(if *full { &all } else { &own }, &whole),
            Description::All(kind) => {
                catalog.used_current = true;
                let current = catalog.current.map(|current| vec![current]);
                each(&current.unwrap_or(all), &|keyspace| contents(schema, keyspace, *kind))
            }
            Description::Keyspace { name, only } => {
                catalog.used_current |= name.is_none();
                let name = name.as_deref().or(catalog.current);
                let name =
                    name.ok_or_else(|| invalid!("no keyspace is in use; name one, or choose one with USE"))?;
                schema.require_keyspace(name)?;
                each(&[name], &|name| if *only { vec![Object::Keyspace] } else { whole(name) })
            }
            Description::Named(name)
                if name.keyspace.is_none() && (catalog.current.is_none() || all.contains(&&*name.name)) =>
            {
                schema.require_keyspace(&name.name)?;
                each(&[&name.name], &whole)
            }
            Description::Named(name) | Description::One(Kind::Table, name) => {
                let table = catalog.table(name)?;
                vec![(table.keyspace.clone(), Object::Table(Arc::clone(table)))]
            }
            Description::One(Kind::Type, name) => {
                let keyspace = catalog.keyspace(name)?;
                let own = schema.keyspace(keyspace);
                let own = own.ok_or_else(|| invalid!("there is no type {keyspace}.{}", name.name))?;
                vec![(keyspace.into(), Object::Type(Arc::clone(own.require_type(&name.name)?)))]
            }
            Description::One(..) => return Err(unsupported!("user-defined functions and aggregates")),
        };
        let statements = !matches!(description, Description::Keyspaces | Description::All(_));
        Ok(Self { schema: schema.clone(), objects: Some(objects), statements, replication: None })
    }

    pub(super) fn columns(&self) -> Vec<ColumnSpec> {
        let names = match self.objects {
            Some(_) => {
                &["keyspace_name", "type", "name", "create_statement"][..3 + usize::from(self.statements)]
            }
            None => &["cluster", "partitioner", "snitch", "range_ownership"]
                [..3 + usize::from(self.replication.is_some())],
        };
        let spec = |&name: &&str| ColumnSpec {
            keyspace: "system".into(),
            table: "describe".into(),
            name: name.into(),
            ty: if name == "range_ownership" { ownership_type() } else { Type::Text },
        };
        names.iter().map(spec).collect()
    }

    pub(super) fn heap_size(&self) -> usize {
        self.objects.iter().flatten().map(|object| size_of_val(object) + object.0.len()).sum()
    }

    /// One page. Its paging state is the schema's version and the number of the next row.
    pub fn rows(&self, cluster: &ClusterView, options: &SelectOptions) -> Result<Rows> {
        let mut rows = Rows::default();
        let Some(objects) = &self.objects else {
            push(&mut rows, [&*cluster.cluster_name, "Murmur3Partitioner", "GossipingPropertyFileSnitch"]);
            if let Some(replication) = &self.replication {
                wire::put_item(&mut rows.data, Some(&range_ownership(cluster, replication)));
            }
            return Ok(rows);
        };
        let version = cluster.schema_version.to_be_bytes();
        let first = match options.paging_state.map(<[u8]>::split_last_chunk) {
            None => 0,
            Some(Some((seen, next))) if seen.len() == version.len() => {
                require!(seen == version, "the schema has changed since the first page; describe it again");
                u32::from_be_bytes(*next) as usize
            }
            Some(_) => return Err(Error::Protocol("the paging state does not come from a DESCRIBE".into())),
        };
        let page_size = options.page_size.filter(|&size| size > 0);
        for (index, (keyspace, object)) in objects.iter().enumerate().skip(first) {
            let is_large = rows.data.len() > limits::PAGE_BYTES.min(options.max_bytes / 2);
            if page_size.is_some_and(|size| rows.count == size as usize || is_large) {
                rows.paging_state = Some([&version[..], &(index as u32).to_be_bytes()].concat());
                break;
            }
            let (kind, name) = match object {
                Object::Keyspace => ("keyspace", keyspace),
                Object::Type(user) => ("type", &user.name),
                Object::Table(table) => ("table", &table.name),
            };
            let statement = self.statements.then(|| self.statement(keyspace, object)).transpose()?;
            push(
                &mut rows,
                [&*quote_name(keyspace), kind, &quote_name(name)].into_iter().chain(statement.as_deref()),
            );
            let most = options.max_bytes;
            require!(
                rows.data.len() <= most,
                "the description takes more than {most} bytes; fetch it in pages"
            );
        }
        Ok(rows)
    }

    fn statement(&self, keyspace: &str, object: &Object) -> Result<String> {
        Ok(match object {
            Object::Keyspace => create_keyspace(keyspace, self.schema.keyspace(keyspace).map(|own| &**own)),
            Object::Type(user) => create_type(keyspace, user),
            Object::Table(table) => create_table(table)?,
        })
    }
}

fn ownership_type() -> Type {
    Type::Frozen(
        Type::Map(Type::Text.into(), Type::Frozen(Type::List(Type::Text.into()).into()).into()).into(),
    )
}

/// For the token that ends each range, its replicas.
fn range_ownership(cluster: &ClusterView, replication: &Replication) -> Vec<u8> {
    let views: Vec<_> = [&cluster.local].into_iter().chain(&cluster.peers).collect();
    let node = |view: &&NodeView| Node {
        id: view.host_id,
        datacenter: view.datacenter.clone(),
        rack: view.rack.clone(),
        weight: Weight::default(),
        tokens: view.tokens.clone(),
    };
    let ring = Ring::new(views.iter().map(node).collect());
    let placement = Placement::new(&ring, replication);
    let entry = |&(token, _): &(Token, _)| {
        let replicas = placement.replicas(token).iter().map(|replica| views[replica.get()]);
        let addresses =
            replicas.map(|view| Some(format!("/{}", SocketAddr::new(view.address, view.link_port))));
        (
            token.0.to_string().into_bytes(),
            wire::pack(&Type::List(Type::Text.into()), &addresses.collect::<Vec<_>>()),
        )
    };
    let entries: BTreeMap<_, _> = ring.vnodes().iter().map(entry).collect();
    wire::pack(
        &ownership_type(),
        &entries.iter().flat_map(|(key, value)| [Some(key), Some(value)]).collect::<Vec<_>>(),
    )
}

fn push<'a>(rows: &mut Rows, values: impl IntoIterator<Item = &'a str>) {
    values.into_iter().for_each(|value| wire::put_item(&mut rows.data, Some(value.as_bytes())));
    rows.count += 1;
}
