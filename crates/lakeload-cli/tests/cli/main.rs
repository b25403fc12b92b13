//! Tests of the real binary, one module a topic.

mod support;

mod definitions;
mod examples;
mod rejects;
mod retention;
mod schemas;
mod usage;
