//! What a source should make of each header, given the table so far.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt8Array, new_null_array};
use arrow_select::take::take;
use serde_json::Value;

use super::align::default_array;
use super::convert::failed;
use super::cure::Cures;
use super::names::{clean_name, comment, name_the_rest};
use super::types::{Column, ColumnType};
use crate::error::Result;

/// The type that a source should give a column.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Expect {
    /// Infer it.
    Infer,
    /// This type if every value fits it, else infer.
    Prefer(ColumnType),
    /// This type: a value that does not fit is a bad record. Struct fields that it lacks are inferred.
    Fixed(ColumnType),
}

/// The name and type that one header gets.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resolved {
    pub name: String,
    /// The header, where it differs from the name.
    pub comment: Option<String>,
    pub expect: Expect,
}

/// What the table, the declared schema and `--rename` say about an input's headers.
/// Clones are cheap.
#[derive(Clone, Debug, Default)]
pub(crate) struct Expectations(pub(super) Arc<Known>);

#[derive(Clone, Debug, Default)]
pub(super) struct Known {
    /// The names of the columns that came from each header, in the table's order.
    pub by_header: HashMap<String, Vec<String>>,
    /// The headers that an input without any is matched with, by position.
    pub positions: Vec<String>,
    pub types: HashMap<String, Expect>,
    pub defaults: HashMap<String, Value>,
    pub renames: Vec<(String, String)>,
    /// Types that the input's maker suggests, by header.
    pub suggested: HashMap<String, ColumnType>,
    pub cures: Cures,
}

impl Known {
    pub(super) fn add(&mut self, column: &Column, expect: Expect) {
        let names = self.by_header.entry(column.header().to_owned());
        names.or_default().push(column.name.clone());
        self.types.insert(column.name.clone(), expect);
    }
}

impl Expectations {
    /// These expectations, preferring `types` for the headers whose type is not fixed.
    pub(crate) fn suggesting(mut self, types: &[Column]) -> Self {
        let suggested = types
            .iter()
            .map(|c| (c.name.clone(), c.column_type.clone()));
        Arc::make_mut(&mut self.0).suggested.extend(suggested);
        self
    }

    /// The headers that an input without any stands for. There may be none.
    pub(crate) fn positions(&self) -> &[String] {
        &self.0.positions
    }

    /// Names the headers of one input, in order. The names are distinct.
    pub(crate) fn resolve(&self, headers: &[&str]) -> Vec<Resolved> {
        let renamed = self.renamed(headers);
        let suggested = headers.iter().map(|header| self.0.suggested.get(*header));
        let headers: Vec<&str> = (renamed.iter().zip(headers))
            .map(|(new, old)| new.unwrap_or(old))
            .collect();
        let mut names: Vec<Option<String>> = vec![None; headers.len()];
        let mut taken: HashSet<String> = HashSet::new();
        // A renamed header gets its new name even where another header has that name too.
        let (first, rest): (Vec<_>, Vec<_>) =
            (0..headers.len()).partition(|i| renamed[*i].is_some());
        for index in first.into_iter().chain(rest) {
            let known = self.0.by_header.get(headers[index]).into_iter().flatten();
            let asked = renamed[index].map(clean_name).filter(|n| !n.is_empty());
            names[index] = (known.cloned().chain(asked)).find(|name| taken.insert(name.clone()));
        }
        let names = name_the_rest(&headers, names).into_iter().zip(headers);
        names
            .zip(suggested)
            .map(|((name, header), suggested)| Resolved {
                comment: comment(header, &name),
                expect: match (self.0.types.get(&name), suggested) {
                    (Some(fixed @ Expect::Fixed(_)), _) => fixed.clone(),
                    (_, Some(suggested)) => Expect::Prefer(suggested.clone()),
                    (known, None) => known.cloned().unwrap_or(Expect::Infer),
                },
                name,
            })
            .collect()
    }

    /// The new name of each header that `--rename` names, as written or as it would be cleaned.
    fn renamed(&self, headers: &[&str]) -> Vec<Option<&str>> {
        let mut renamed = vec![None; headers.len()];
        if self.0.renames.is_empty() {
            return renamed;
        }
        let cleaned = name_the_rest(headers, vec![None; headers.len()]);
        for (old, new) in &self.0.renames {
            let name = clean_name(old);
            let exact = headers.iter().position(|header| header == old);
            if let Some(index) = exact.or_else(|| cleaned.iter().position(|n| *n == name)) {
                renamed[index] = Some(new.as_str());
            }
        }
        renamed
    }

    /// The reason for a bad record whose `text` does not fit `to`, the type of `field` (a column,
    /// or `a.b` inside structs). It gives the command that would change the type.
    pub(crate) fn misfit(&self, field: &str, text: &str, to: &ColumnType) -> String {
        self.0.cures.misfit(field, text, to)
    }

    /// `rows` values of `column` for an input that lacks it: its declared default, or null.
    pub(crate) fn padding(&self, column: &Column, rows: usize) -> Result<ArrayRef> {
        let to = &column.column_type;
        let Some(default) = self.default_of(&column.name) else {
            return Ok(new_null_array(&to.to_arrow(), rows));
        };
        let first = UInt8Array::from(vec![0; rows]);
        take(&default_array(default, to)?, &first, None).map_err(failed)
    }

    /// The declared default of `field`, for a record that lacks the key.
    pub(crate) fn default_of(&self, field: &str) -> Option<&Value> {
        self.0.defaults.get(field)
    }
}
