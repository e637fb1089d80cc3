//! Sends a table as JSON Lines, reading each page only once the client has taken the one before.
//!
//! An export that fails half way cannot pass for a whole one. Its response lacks the last chunk, which
//! every HTTP client reports. And the end of a page's last row is sent only with the next page, so a file
//! that was saved regardless ends in a line that is not JSON.

use std::rc::Rc;

use futures_util::{StreamExt, stream};
use hyper::Version;
use hyper::body::{Bytes, Frame};
use hyper::header::HeaderValue;

use super::ApiError;
use super::answer::Shape;
use super::body::{self, Response};
use super::draft::Draft;
use super::parameters::{ForExport, Parameters};
use super::rows::Place;
use crate::core::Core;
use crate::error::RequestError;
use crate::front::execute::{Options, Outcome};

const PAGE_ROWS: u32 = 5000;

struct Export {
    core: Rc<Core>,
    draft: Draft,
    options: Options<'static>,
    /// Where the next page begins. `None` before the first, and after the last.
    paging_state: Option<Vec<u8>>,
    /// Whether a row still lacks its end.
    is_in_row: bool,
}

/// Streams a table, or a slice of it, as JSON Lines.
///
/// It is no snapshot. If it fails half way, the connection is broken and the last line is not JSON.
#[utoipa::path(
    get, path = "/v1/export/{keyspace}/{table}", operation_id = "export_rows", tag = "Rows", params(ForExport),
    responses((status = 200, description = "A row on each line", body = String, content_type = "application/x-ndjson"))
)]
pub(super) async fn export(
    core: &Rc<Core>,
    place: Place<'_>,
    parameters: &Parameters,
    version: Version,
) -> Result<Response, ApiError> {
    if version < Version::HTTP_11 {
        return Err(
            RequestError::invalid("an export needs HTTP/1.1, in which a broken one can be told").into()
        );
    }
    let draft = Draft::select(&*place.table(core)?, place.key(parameters), parameters)?;
    let options = Options { page_size: Some(PAGE_ROWS), paging_state: None, ..parameters.options()? };
    let mut export = Export { core: core.clone(), draft, options, paging_state: None, is_in_row: false };
    // What is wrong from the start gets its own status.
    let first = export.page().await?;
    let rest = stream::unfold(Some(export), async |export| {
        let mut export = export.filter(|export| export.paging_state.is_some())?;
        tokio::task::yield_now().await;
        let page = export.page().await;
        let export = page.is_ok().then_some(export);
        Some((page, export))
    });
    let pieces = stream::iter([Ok(first)]).chain(rest).flat_map(|page| match page {
        Ok(text) => stream::iter([Ok(Frame::data(text))]).left_stream(),
        Err(error) => break_off(error).right_stream(),
    });
    Ok(body::streamed(HeaderValue::from_static("application/x-ndjson"), pieces.boxed_local()))
}

fn break_off(error: ApiError) -> impl stream::Stream<Item = Result<Frame<Bytes>, ApiError>> {
    let notice = Frame::data(format!(" … the export broke off: {error}\n").into());
    // hyper sends what it holds while it waits, and not after an error.
    stream::iter([Ok(notice)]).chain(stream::once(async {
        tokio::task::yield_now().await;
        Err(error)
    }))
}

impl Export {
    async fn page(&mut self) -> Result<Bytes, ApiError> {
        let core = &self.core;
        let mut lease = core.memory.admit(body::cost(&core.node, b"")?).await;
        let options = Options { paging_state: self.paging_state.as_deref(), ..self.options };
        let (statement, Outcome::Rows(rows)) = self.draft.execute(core, options, &mut lease).await? else {
            unreachable!("the statement is a SELECT");
        };
        let (held, mut out, mut values) = (lease.bytes(), Vec::new(), rows.values());
        for _ in 0..rows.count {
            if std::mem::replace(&mut self.is_in_row, true) {
                out.extend(b"}\n");
            }
            Shape::of(&statement).open_row(&mut out, &statement.prepared.columns, &mut values)?;
            lease.reserve(held + 2 * out.len()).await?;
        }
        if rows.paging_state.is_none() && self.is_in_row {
            out.extend(b"}\n");
        }
        self.paging_state.clone_from(&rows.paging_state);
        Ok(body::hold(&core.node, out).await?)
    }
}
