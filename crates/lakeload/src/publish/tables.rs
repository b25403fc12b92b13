//! A dataset's tables: what they should be, and how they are made so.

use super::{Reconciler, Tokens};
use crate::catalog::{BASE_PROPERTY, COMMIT_PROPERTY, ROLE_PROPERTY};
use crate::catalog::{Partition, Table, TableDef, TableName, Written};
use crate::definition::Strategy;
use crate::error::{Error, ErrorKind, Result};
use crate::log::paths::{ALL, within};
use crate::log::{State, Status, Version};
use crate::partition::Values;
use crate::schema::Column;
use crate::storage::Location;

/// The names of a dataset's tables: the one over `all.parquet/` first, and the latest one last.
pub(crate) fn names(dataset: &str, strategy: Strategy) -> Result<Vec<TableName>> {
    let suffixes: &[&str] = match strategy {
        Strategy::FullLoadAppend => &["_all", "_latest"],
        _ => &[""],
    };
    let name = |suffix| TableName::parse(&format!("{dataset}{suffix}"));
    suffixes.iter().map(name).collect()
}

fn table(
    base: &Location,
    state: &State,
    role: &str,
    commit: u64,
    folder: &str,
    columns: Vec<Column>,
) -> Result<TableDef> {
    let mut names = names(&state.dataset, state.strategy)?;
    let mut properties = state.table_properties.clone();
    properties.insert(BASE_PROPERTY.into(), base.url());
    properties.insert(COMMIT_PROPERTY.into(), commit.to_string());
    properties.insert(ROLE_PROPERTY.into(), role.into());
    Ok(TableDef {
        name: names.swap_remove(if role == "all" { 0 } else { names.len() - 1 }),
        location: base.join(folder)?.url(),
        columns,
        partition_keys: Vec::new(),
        properties,
    })
}

pub(crate) fn history_table(base: &Location, state: &State) -> Result<TableDef> {
    let keys = state.layout.key_columns(&state.columns);
    let mut columns = state.columns.clone();
    columns.retain(|column| keys.iter().all(|key| key.name != column.name));
    let mut table = table(base, state, "all", state.columns_commit, ALL, columns)?;
    table.partition_keys = keys;
    Ok(table)
}

pub(crate) fn latest_table(base: &Location, state: &State, version: &Version) -> Result<TableDef> {
    table(
        base,
        state,
        "latest",
        version.commit,
        &version.folder,
        version.columns.clone(),
    )
}

/// The tables that `state` asks for, in the order of [`names`].
pub(crate) fn wanted(base: &Location, state: &State) -> Result<Vec<TableDef>> {
    let history = state
        .strategy
        .has_history()
        .then(|| history_table(base, state));
    let latest = state
        .latest
        .as_ref()
        .map(|version| latest_table(base, state, version));
    let tables = history.into_iter().chain(latest);
    tables.filter(|_| state.status == Status::Live).collect()
}

pub(crate) fn partitions<'a>(
    base: &Location,
    state: &State,
    values: impl IntoIterator<Item = &'a Values>,
) -> Result<Vec<Partition>> {
    let partition = |values: &Values| {
        Ok(Partition {
            values: values.clone(),
            location: base.join(&state.folder_of(values))?.url(),
        })
    };
    values.into_iter().map(partition).collect()
}

/// Whether the dataset at `base` may change or drop `table`. An adopted one also takes over the
/// plain tables on its folder.
pub(crate) fn owns(base: &Location, adopted: bool, table: &Table) -> bool {
    match table.def.properties.get(BASE_PROPERTY) {
        Some(owner) => *owner == base.url(),
        None => adopted && table.unsupported.is_none() && within(&table.def.location, &base.url()),
    }
}

pub(crate) fn not_ours(base: &Location, table: &Table) -> Error {
    let what = match &table.unsupported {
        Some(kind) => format!("is {kind}"),
        None => format!("exists at {}", table.def.location),
    };
    Error::conflict(format!(
        "the table {} {what}, and does not belong to the dataset at {}; lakeload never replaces \
         another's table: use another name, or drop that table first",
        table.def.name,
        base.url()
    ))
}

impl Reconciler<'_> {
    /// `None` if someone else changed a table first. Otherwise tells whether one was changed.
    pub(super) fn set_tables(&mut self, state: &State, tokens: &Tokens) -> Result<Option<bool>> {
        let base = self.log.base.clone();
        let is_ours = |table: &&Table| owns(&base, state.adopted.is_some(), table);
        let found = || tokens.tables.iter().filter_map(|(_, table)| table.as_ref());
        if state.status != Status::Live {
            for table in found().filter(is_ours) {
                self.distrust_partitions()?;
                self.lake.catalog.drop_table(&table.def.name)?;
            }
            return Ok(Some(found().any(|table| is_ours(&table))));
        }
        if let Some(table) = found().find(|table| !is_ours(table)) {
            return Err(not_ours(&base, table));
        }
        let wanted = wanted(&base, state)?;
        let mut changed = false;
        for (def, (_, current)) in wanted.iter().zip(&tokens.tables) {
            if current
                .as_ref()
                .is_some_and(|table| table.def.satisfies(def))
            {
                continue;
            }
            if state.strategy.has_history() && def.name == wanted[0].name {
                base.join(ALL)?.make_folder()?;
            }
            match self.set_table(current.as_ref(), def) {
                Ok(true) => {}
                Ok(false) => return Ok(None),
                // It may have succeeded all the same, or someone else may have.
                Err(_) if self.has(def) => {}
                Err(error) => {
                    // In a race, the next pass goes on, and a rollback could undo another's work.
                    let goes_on = error.kind() == ErrorKind::Unavailable && self.may_be_a_race();
                    if let Some((earlier, written)) = self.half_done.take_if(|_| !goes_on) {
                        self.roll_back(earlier.as_ref(), &written).ok();
                    }
                    return Err(error.context(format!("cannot update the table {}", def.name)));
                }
            }
            let verb = if current.is_some() {
                "updated"
            } else {
                "created"
            };
            self.published
                .notes
                .push(format!("{verb} the table {}", def.name));
            self.moved_latest_table |= current
                .as_ref()
                .is_some_and(|t| t.def.location != def.location);
            let earlier = self
                .half_done
                .take()
                .map_or(current.clone(), |(earlier, _)| earlier);
            (self.half_done, changed) = (Some((earlier, def.clone())), true);
        }
        self.half_done = None;
        Ok(Some(changed))
    }

    fn has(&self, def: &TableDef) -> bool {
        matches!(self.lake.catalog.get_table(&def.name), Ok(Some(table)) if table.def.satisfies(def))
    }

    /// False if the table is no longer `current`.
    fn set_table(&mut self, current: Option<&Table>, def: &TableDef) -> Result<bool> {
        let written = match current {
            None => return self.create(def),
            Some(current) => self.lake.catalog.alter_table(current, def)?,
        };
        match (written, current) {
            (Written::Refused(_), Some(current)) => self.drop_and_create(current, def),
            (written, _) => Ok(written == Written::Done),
        }
    }

    fn create(&mut self, def: &TableDef) -> Result<bool> {
        if !def.partition_keys.is_empty() {
            self.distrust_partitions()?;
        }
        match self.lake.catalog.create_table(def)? {
            Written::Refused(reason) => Err(Error::conflict(reason)),
            written => Ok(written == Written::Done),
        }
    }

    /// If the new table cannot be made, the old one is put back. After a crash, the next run finds
    /// the table missing and makes it from the log.
    fn drop_and_create(&mut self, current: &Table, def: &TableDef) -> Result<bool> {
        let catalog = self.lake.catalog.clone();
        let partitions = match current.def.partition_keys.is_empty() {
            true => Vec::new(),
            false => catalog.partitions(&current.def)?,
        };
        self.distrust_partitions()?;
        // A drop has no token, so look again as late as possible.
        if catalog
            .get_table(&def.name)?
            .is_none_or(|table| table.token != current.token)
        {
            return Ok(false);
        }
        let created = catalog
            .drop_table(&def.name)
            .and_then(|()| self.create(def));
        if created.is_err() && matches!(catalog.create_table(&current.def), Ok(Written::Done)) {
            catalog.add_partitions(&current.def, &partitions).ok();
        }
        created
    }

    /// Gives a table that was `written` its `earlier` definition, unless it has changed again.
    fn roll_back(&mut self, earlier: Option<&Table>, written: &TableDef) -> Result<()> {
        let found = self.lake.catalog.get_table(&written.name)?;
        let Some(current) = found.filter(|table| table.def.satisfies(written)) else {
            return Ok(());
        };
        let Some(earlier) = earlier else {
            self.distrust_partitions()?;
            return self.lake.catalog.drop_table(&written.name);
        };
        self.set_table(Some(&current), &earlier.def)?;
        if self.partitions_done.is_none() && !earlier.def.partition_keys.is_empty() {
            let state = self.state();
            let partitions = self.logged_partitions(&state)?;
            self.lake
                .catalog
                .add_partitions(&earlier.def, &partitions)?;
        }
        Ok(())
    }
}
