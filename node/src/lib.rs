//! The Gyre server.
