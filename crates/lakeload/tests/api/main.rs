//! Tests of the public API, one module a topic.

mod json;
mod json_layouts;
mod support;

mod read;
