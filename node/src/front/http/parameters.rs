//! What a URL may have after its `?`, and which routes take what.

use std::num::NonZeroU32;

use gyre_query::limits::TTL_SECONDS;
use gyre_ring::Consistency;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Deserializer, Serialize};
use utoipa::openapi::path::{Parameter, ParameterIn};
use utoipa::openapi::{ObjectBuilder, RefOr, Schema, Type};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use crate::error::RequestError;
use crate::front::execute::Options;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub(super) struct Parameters {
    /// Values of the primary key, in its order, after those in the path.
    #[serde(default)]
    pub key: Vec<String>,
    /// Only rows whose next clustering column is greater than this.
    pub gt: Option<String>,
    /// Only rows whose next clustering column is at least this.
    pub gte: Option<String>,
    /// Only rows whose next clustering column is less than this.
    pub lt: Option<String>,
    /// Only rows whose next clustering column is at most this.
    pub lte: Option<String>,
    /// By the next clustering column. The default is the table's own order.
    #[param(inline)]
    pub order: Option<Order>,
    /// The most rows, over all pages.
    #[serde(default, deserialize_with = "given")]
    #[param(value_type = Option<u32>, minimum = 1, maximum = 2147483647)]
    pub limit: Option<NonZeroU32>,
    /// The columns to return, repeated or with commas between them. The default is all.
    #[serde(default)]
    pub columns: Vec<String>,
    /// Seconds until the values expire; 0 for never.
    #[serde(default, deserialize_with = "given")]
    #[param(maximum = 630720000)]
    pub ttl: Option<u32>,
    /// The write's timestamp, in microseconds since 1970.
    #[serde(default, deserialize_with = "given")]
    pub timestamp: Option<i64>,
    /// Only if there is no such row.
    #[serde(default)]
    pub if_not_exists: bool,
    /// Only if there is such a row.
    #[serde(default)]
    pub if_exists: bool,
    /// Only if the row has the values of this JSON object.
    #[serde(rename = "if")]
    pub condition: Option<String>,
    /// For tables that are named without one.
    pub keyspace: Option<String>,
    /// The default is `LOCAL_QUORUM`.
    #[param(inline)]
    pub consistency: Option<Level>,
    /// For conditions: `SERIAL`, the default, or `LOCAL_SERIAL`.
    #[param(inline)]
    pub serial_consistency: Option<Level>,
    /// The most rows in one answer.
    #[serde(default, deserialize_with = "given")]
    #[param(value_type = Option<u64>, minimum = 1, maximum = 4294967295u32)]
    pub page_size: Option<NonZeroU32>,
    /// That of the page before.
    #[param(value_type = Option<String>, pattern = "^([0-9a-fA-F]{2})*$")]
    pub page_state: Option<PageState>,
}

/// Declares the parameters of a route once, for the parser and for the OpenAPI document.
macro_rules! routes_take {
    ($($route:ident: $names:expr;)*) => {$(
        pub(super) struct $route;

        impl $route {
            #[inline]
            pub fn parse(query: Option<&str>) -> Result<Parameters, RequestError> {
                query.map_or_else(|| Ok(Parameters::default()), |query| Parameters::parse(query, $names))
            }
        }

        impl IntoParams for $route {
            fn into_params(_: impl Fn() -> Option<ParameterIn>) -> Vec<Parameter> {
                Parameters::described($names)
            }
        }
    )*};
}

routes_take! {
    ForRead: "key gt gte lt lte order limit columns consistency page_size page_state";
    ForExport: "key gt gte lt lte order limit columns consistency";
    ForWrite: "key ttl timestamp if_not_exists if_exists if consistency serial_consistency";
    ForDelete: "key gt gte lt lte timestamp if_exists if consistency serial_consistency";
    ForLoad: "ttl consistency";
    ForQuery: "keyspace consistency serial_consistency page_size page_state";
    ForBatch: "keyspace consistency serial_consistency";
    ForRing: "keyspace";
}

impl Parameters {
    fn parse(query: &str, names: &str) -> Result<Self, RequestError> {
        let wrong =
            |problem: &dyn std::fmt::Display| RequestError::invalid(format!("bad parameter: {problem}"));
        // The parser would put U+FFFD into a key instead.
        percent_decode_str(query).decode_utf8().map_err(|_| wrong(&"it must be percent-encoded UTF-8"))?;
        let mut seen = 0_u32;
        for name in query.split('&').filter(|pair| !pair.is_empty()).filter_map(|pair| pair.split('=').next())
        {
            let index = names.split(' ').position(|known| known == name).ok_or_else(|| {
                wrong(&format!("this route takes no {name:.64}, only {}", names.replace(' ', ", ")))
            })?;
            if seen & (1 << index) != 0 && !matches!(name, "key" | "columns") {
                return Err(wrong(&format!("{name} is given twice")));
            }
            seen |= 1 << index;
        }
        let parser = serde_html_form::Deserializer::from_bytes(query.as_bytes());
        let parameters: Self = serde_path_to_error::deserialize(parser).map_err(|error| wrong(&error))?;
        // CQL would say so too, but a load would blame its first line.
        if parameters.ttl > Some(TTL_SECONDS) {
            return Err(wrong(&format!("ttl is at most {TTL_SECONDS} seconds")));
        }
        Ok(parameters)
    }

    fn described(names: &str) -> Vec<Parameter> {
        let mut all = Self::into_params(|| None);
        all.retain(|parameter| names.split(' ').any(|name| name == parameter.name));
        all
    }

    #[inline]
    pub fn options(&self) -> Result<Options<'_>, RequestError> {
        let serial = self.serial_consistency.map_or(Consistency::Serial, |level| level.0);
        if !serial.is_serial() {
            return Err(RequestError::invalid("serial_consistency is SERIAL or LOCAL_SERIAL"));
        }
        Ok(Options {
            level: self.consistency.map_or(Consistency::LocalQuorum, |level| level.0),
            serial,
            page_size: self.page_size.map(u32::from),
            paging_state: self.page_state.as_ref().map(|state| &state.0[..]),
            timestamp: None,
        })
    }
}

/// Refuses `ttl=`, which is more likely a script's unset variable than a wish for no TTL.
fn given<'de, T: Deserialize<'de>, D: Deserializer<'de>>(value: D) -> Result<Option<T>, D::Error> {
    T::deserialize(value).map(Some)
}

#[derive(Clone, Copy, Deserialize, Serialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub(super) enum Order {
    Asc,
    Desc,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub(super) struct Level(Consistency);

impl TryFrom<String> for Level {
    type Error = <Consistency as std::str::FromStr>::Err;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        name.parse().map(Self)
    }
}

impl PartialSchema for Level {
    fn schema() -> RefOr<Schema> {
        let names = Consistency::LEVELS.map(Consistency::name);
        ObjectBuilder::new().schema_type(Type::String).enum_values(Some(names)).into()
    }
}

impl ToSchema for Level {}

#[derive(Deserialize)]
#[serde(try_from = "String")]
pub(super) struct PageState(Vec<u8>);

impl TryFrom<String> for PageState {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        hex::decode(text).map(Self).map_err(|_| "page_state is not one that an earlier page gave")
    }
}
