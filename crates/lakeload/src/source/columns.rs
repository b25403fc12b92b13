//! The columns of several inputs, merged by name.

use std::collections::HashMap;
use std::sync::Arc;

use arrow_schema::SchemaRef;

use super::reader::{Found, MAX_COLUMNS, Pass, Reader, Target};
use crate::error::{Error, Result};
use crate::schema::{Column, InputColumn, arrow_schema};

pub(super) struct Columns {
    /// In order of first appearance.
    pub merged: Vec<InputColumn>,
    pub schema: SchemaRef,
    /// For each input, where its columns are in `merged`.
    pub positions: Vec<Vec<usize>>,
    targets: Vec<Target>,
}

impl Columns {
    pub(super) fn merge(readers: &[Box<dyn Reader>]) -> Result<Self> {
        let mut all: Vec<Found> = Vec::new();
        let mut by_name = HashMap::new();
        let mut positions = Vec::new();
        for reader in readers {
            let place = |found: Found| {
                let position = *by_name
                    .entry(found.resolved.name.clone())
                    .or_insert(all.len());
                match all.get_mut(position) {
                    Some(known) => known.shape.merge(&found.shape),
                    None => all.push(found),
                }
                position
            };
            positions.push(reader.columns().into_iter().map(place).collect());
            check_width(all.len())?;
        }
        let (merged, targets): (Vec<_>, Vec<_>) = all.into_iter().map(decide).unzip();
        let plain: Vec<Column> = merged.iter().map(|input| input.column.clone()).collect();
        Ok(Self {
            merged,
            schema: arrow_schema(&plain),
            positions,
            targets,
        })
    }

    /// What a pass wants from each input.
    pub(super) fn passes(&self, settled: bool) -> Vec<Pass> {
        let targets = |positions: &Vec<usize>| {
            positions
                .iter()
                .map(|at| self.targets[*at].clone())
                .collect()
        };
        self.positions
            .iter()
            .map(|positions| Pass {
                targets: targets(positions),
                settled,
            })
            .collect()
    }
}

fn decide(Found { resolved, shape }: Found) -> (InputColumn, Target) {
    let column_type = shape.decide(&resolved.expect);
    let column = Column {
        name: resolved.name,
        column_type: column_type.clone(),
        comment: resolved.comment,
    };
    let all_null = shape.is_empty();
    (
        InputColumn { column, all_null },
        Target {
            column_type,
            shape: Arc::new(shape),
        },
    )
}

/// Refuses more columns than a load may have.
pub(super) fn check_width(columns: usize) -> Result<()> {
    if columns > MAX_COLUMNS {
        return Err(Error::data(
            "the input has more than 10,000 columns, which is the limit",
        ));
    }
    Ok(())
}
