//! Keeps other sites' pages away from the node.
//!
//! Any page can make its visitor's browser send requests to a loopback node, among them posts of plain
//! text and forms that no preflight precedes. Those carry the page's origin or, if its site has pointed
//! its own name at loopback, that name as their host. A `GET` from an image or a link has neither, and
//! its answer cannot be read, but browsers mark it with `Sec-Fetch-Site`.

use std::net::IpAddr;

use hyper::StatusCode;
use hyper::header::{HOST, HeaderName, ORIGIN};
use hyper::http::request::Parts;
use hyper::http::uri::Authority;

use super::ApiError;

#[inline]
pub(super) fn refuse_other_sites(request: &Parts, takes_any_host: bool) -> Result<(), ApiError> {
    let header = |name| request.headers.get(name).map(|value| value.to_str().unwrap_or("?"));
    let host = header(HOST);
    let host_is_fine = takes_any_host || host.is_none_or(is_literal);
    let origin_is_fine = header(ORIGIN)
        .is_none_or(|origin| origin.split_once("://").is_some_and(|(_, authority)| Some(authority) == host));
    // A link from anywhere may open the console, which does nothing by itself but report.
    let site_is_fine = request.uri.path() == "/"
        || matches!(
            header(const { HeaderName::from_static("sec-fetch-site") }),
            None | Some("none" | "same-origin")
        );
    if host_is_fine && origin_is_fine && site_is_fine {
        return Ok(());
    }
    let message = "requests from other sites' web pages are refused; call this node by its IP address or as \
                   localhost, with no Origin";
    Err(ApiError::new(StatusCode::FORBIDDEN, "forbidden", message.into()))
}

/// Whether it is a name that nobody can point elsewhere.
fn is_literal(host: &str) -> bool {
    host.parse::<Authority>().is_ok_and(|authority| {
        let name = authority.host().trim_matches(['[', ']']);
        name.eq_ignore_ascii_case("localhost") || name.parse::<IpAddr>().is_ok()
    })
}
