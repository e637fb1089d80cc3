//! The console's files, which are built into the binary just as they are written.

use hyper::body::Bytes;
use hyper::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, HeaderValue};

use super::body::{self, Response};

/// The page may load only these files, call only its own node, and never turn text into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                      connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal),* $(,)?) => { &[$(($name, include_str!(concat!("../../../console/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files![
    "activity.js",
    "api.js",
    "chart.js",
    "dom.js",
    "format.js",
    "hot.js",
    "icon.svg",
    "main.js",
    "nodes.js",
    "overview.css",
    "overview.js",
    "page.css",
    "palette.js",
    "query.css",
    "query.js",
    "ring.js",
    "schema.js",
    "tasks.js",
    "theme.css",
    "theme.js",
];

/// Serves the console.
#[utoipa::path(
    get, path = "/", operation_id = "console", tag = "Node",
    responses((status = 200, description = "A web page", body = String, content_type = "text/html"))
)]
pub(super) fn page() -> Response {
    serve("text/html; charset=utf-8", include_str!("../../../console/index.html"))
}

pub(super) fn file(name: &str) -> Option<Response> {
    let (_, text) = FILES.iter().find(|file| file.0 == name)?;
    let kind = match name.rsplit_once('.')?.1 {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        _ => "image/svg+xml",
    };
    Some(serve(kind, text))
}

fn serve(kind: &'static str, text: &'static str) -> Response {
    let mut response = body::whole(HeaderValue::from_static(kind), Bytes::from_static(text.as_bytes()));
    response.headers_mut().insert(CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response
}
