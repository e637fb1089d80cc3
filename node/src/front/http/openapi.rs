//! The OpenAPI document. It is made from the types that the routes read and write, and from their comments.

use std::sync::LazyLock;

use hyper::StatusCode;
use hyper::header::{ALLOW, HeaderValue};
use utoipa::openapi::path::{Operation, Parameter, ParameterBuilder, ParameterIn, PathItem};
use utoipa::openapi::{Content, Ref, Required, ResponseBuilder};
use utoipa::{OpenApi, PartialSchema};

use super::body::Response;
use super::error::{ApiError, Failure};
use super::{cluster, console, export, hot, load, query, rows, schema, tasks, traffic, upkeep};

const TABLE: &str = "/v1/tables/{keyspace}/{table}";

/// What any route may answer instead.
const FAILURES: [(u16, &str); 10] = [
    (400, "The request is wrong"),
    (403, "It would change a system keyspace, or came from another site's page"),
    (404, "There is no such table, row or task"),
    (409, "It exists already, or the ring cannot change as asked"),
    (412, "A condition does not hold"),
    (413, "It is too large"),
    (429, "A partition is over its table's rate limit"),
    (500, "A replica could not read or write its disk"),
    (503, "Too few nodes are up, or this one cannot serve now"),
    (504, "Too few replicas answered in time"),
];

#[derive(OpenApi)]
#[openapi(
    info(title = "Gyre", description = "Every node serves this API, and any node will do."),
    paths(
        query::query,
        query::batch,
        schema::tables,
        rows::read,
        rows::write,
        rows::delete,
        load::load,
        export::export,
        cluster::cluster,
        cluster::ring,
        cluster::locate,
        traffic::activity,
        hot::hot,
        upkeep::flush,
        upkeep::compact,
        upkeep::repair,
        upkeep::salvage,
        upkeep::hints,
        upkeep::drop_hints,
        tasks::tasks,
        tasks::start_task,
        tasks::task,
        tasks::cancel_task,
        traffic::alive,
        traffic::ready,
        console::page,
        document,
    ),
    components(schemas(Failure))
)]
struct Declared;

/// Returns this document.
#[utoipa::path(
    get, path = "/openapi.json", operation_id = "openapi", tag = "Node",
    responses((status = 200, description = "OpenAPI 3.1", body = Object))
)]
pub(super) fn document() -> &'static utoipa::openapi::OpenApi {
    static DOCUMENT: LazyLock<utoipa::openapi::OpenApi> = LazyLock::new(complete);
    &DOCUMENT
}

/// Adds what would be the same words on many routes.
fn complete() -> utoipa::openapi::OpenApi {
    let mut document = Declared::openapi();
    let paths = &mut document.paths.paths;
    let mut keyed = paths[TABLE].clone();
    for (_, operation) in operations(&mut keyed) {
        operation.operation_id.iter_mut().for_each(|id| id.push_str("_by_key"));
    }
    paths.shift_insert(
        paths.get_index_of(TABLE).expect("it was cloned") + 1,
        format!("{TABLE}/{{key}}"),
        keyed,
    );
    let failure = Content::new(Some(Ref::from_schema_name("Failure")));
    for (path, item) in paths {
        for (_, operation) in operations(item) {
            operation.parameters.get_or_insert_default().splice(..0, parameters_in(path).map(Into::into));
            for (status, meaning) in FAILURES {
                let response =
                    ResponseBuilder::new().description(meaning).content("application/json", failure.clone());
                operation.responses.responses.insert(status.to_string(), response.into());
            }
        }
    }
    document
}

fn parameters_in(path: &str) -> impl Iterator<Item = Parameter> {
    let known = [
        ("keyspace", "As it is stored: no quotes, and case counts."),
        ("table", "As it is stored: no quotes, and case counts."),
        (
            "key",
            "The first value of the primary key. More may follow, as further segments or as `key` parameters.",
        ),
    ];
    known.into_iter().filter(move |(name, _)| path.contains(&format!("{{{name}}}"))).map(|(name, meaning)| {
        let parameter =
            ParameterBuilder::new().name(name).parameter_in(ParameterIn::Path).required(Required::True);
        parameter.description(Some(meaning)).schema(Some(String::schema())).build()
    })
}

fn operations(item: &mut PathItem) -> impl Iterator<Item = (&'static str, &mut Operation)> {
    let PathItem { get, put, post, delete, .. } = item;
    let all = [("GET", get), ("PUT", put), ("POST", post), ("DELETE", delete)];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

/// Tells a path that does not exist from one that takes other methods.
pub(super) fn no_route(method: &str, path: &[&str]) -> Response {
    let fits = |template: &str| {
        let parts: Vec<_> = template.split('/').skip(1).collect();
        (parts.len() == path.len() || template.ends_with("{key}") && parts.len() < path.len())
            && parts.iter().zip(path).all(|(part, given)| part == given || part.starts_with('{'))
    };
    let Some((_, item)) = document().paths.paths.iter().find(|(template, _)| fits(template)) else {
        let message = format!("there is no route /{:.200}; /openapi.json lists them", path.join("/"));
        return ApiError::new(StatusCode::NOT_FOUND, "not_found", message).into_response();
    };
    let allowed = operations(&mut item.clone()).map(|(method, _)| method).collect::<Vec<_>>().join(", ");
    let message = format!("this route does not take {method:.16}, only {allowed}");
    let mut response =
        ApiError::new(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed", message).into_response();
    response.headers_mut().insert(ALLOW, HeaderValue::try_from(allowed).expect("methods are words"));
    response
}
