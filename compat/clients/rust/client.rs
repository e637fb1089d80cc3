//! The Rust driver, as `../README.md` describes.

use std::collections::HashMap;
use std::error::Error;
use std::ops::ControlFlow;
use std::time::Duration;

use scylla::client::caching_session::CachingSession;
use scylla::client::execution_profile::ExecutionProfile;
use scylla::client::session_builder::SessionBuilder;
use scylla::response::PagingState;
use scylla::statement::{Consistency, Statement};
use scylla::value::{CqlValue, Row};

type Answer = Result<String, Box<dyn Error>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let node = std::env::args().skip(1).collect::<Vec<_>>().join(":");
    let profile = ExecutionProfile::builder().consistency(Consistency::Quorum);
    let profile = profile.request_timeout(Some(Duration::from_secs(60))).build().into_handle();
    let session = SessionBuilder::new().known_node(node).default_execution_profile_handle(profile);
    let session = CachingSession::from(session.build().await?, 16);
    // The driver's own tasks go on meanwhile.
    while let Some(line) = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()).await? {
        println!("{}", answer(&session, &line?).await.unwrap_or_else(|error| format!("error {error}")));
    }
    Ok(())
}

async fn answer(session: &CachingSession, line: &str) -> Answer {
    match line.split(' ').collect::<Vec<_>>()[..] {
        ["put", table, k, c] => put(session, table, k.parse()?, c.parse()?).await,
        ["scan", table, k] => scan(session, table, k.parse()?).await,
        ["columns", keyspace, table] => {
            session.get_session().refresh_metadata().await?;
            let state = session.get_session().get_cluster_state();
            let table =
                state.get_keyspace(keyspace).and_then(|it| it.tables.get(table)).ok_or("no such table")?;
            let mut columns: Vec<_> = table.columns.keys().cloned().collect();
            columns.sort();
            Ok(columns.join(","))
        }
        _ => {
            Ok(session.get_session().query_unpaged(&line["cql ".len()..], ()).await.map(|_| "done".into())?)
        }
    }
}

async fn put(session: &CachingSession, table: &str, k: i32, c: i32) -> Answer {
    let insert = format!("INSERT INTO {table} (k, c, tags, scores, home) VALUES (?, ?, ?, ?, ?)");
    let keyspace = table.split('.').next().unwrap_or_default().into();
    let fields = vec![("floor".into(), Some(CqlValue::Int(c)))];
    let home = CqlValue::UserDefinedType { keyspace, name: "home".into(), fields };
    let result =
        session.execute_unpaged(insert, (k, c, vec!["a", "b"], HashMap::from([("x", c)]), home)).await?;
    Ok(result.request_coordinator().connection_address().ip().to_string())
}

async fn scan(session: &CachingSession, table: &str, k: i32) -> Answer {
    let select = Statement::new(format!("SELECT * FROM {table} WHERE k = ?")).with_page_size(10);
    let (mut state, mut pages, mut rows) = (PagingState::start(), 0, Vec::new());
    loop {
        let (page, next) = session.execute_single_page(select.clone(), (k,), state).await?;
        let page = page.into_rows_result()?;
        let columns: Vec<_> = page.column_specs().iter().map(|column| column.name().to_owned()).collect();
        for row in page.rows::<Row>()? {
            let row: HashMap<_, _> = columns.iter().map(String::as_str).zip(row?.columns).collect();
            rows.push(print(&row).ok_or("a row has other types than its table")?);
        }
        pages += 1;
        match next.into_paging_control_flow() {
            ControlFlow::Continue(next) => state = next,
            ControlFlow::Break(()) => return Ok(format!("{pages} {} {}", columns.join(","), rows.join(" "))),
        }
    }
}

fn print(row: &HashMap<&str, Option<CqlValue>>) -> Option<String> {
    let value = |name| row[name].as_ref();
    let tags =
        value("tags")?.as_set()?.iter().map(|tag| tag.as_text().cloned()).collect::<Option<Vec<_>>>()?;
    let score = value("scores")?.as_map()?.first()?.1.as_int()?;
    let floor = value("home")?.as_udt()?.first()?.1.as_ref()?.as_int()?;
    Some(format!("{}/{}/{score}/{floor}", value("c")?.as_int()?, tags.join(",")))
}
