//! `lakeload serve`, over real connections.

mod access;
mod client;
mod commits;
mod limits;
mod routes;
