//! CQL: types, parser, schema and plans.
