//! Catalog failures at chosen calls.

use std::sync::{Arc, Mutex};

use chrono::{DateTime, Utc};

use super::catalog::{Gated, Manners};
use crate::catalog::memory::MemoryCatalog;
use crate::catalog::{Catalog, Partition, TableDef};
use crate::error::{Error, Result};
use crate::storage::Storage;
use crate::storage::memory::Gate;
use crate::world::Real;
use crate::{AlterOptions, ColumnType, Input, Lake, LoadOptions, Outcome, Strategy};

/// Records the calls, and fails the nth of one kind.
#[derive(Default)]
struct Trap {
    calls: Mutex<Vec<&'static str>>,
    set: Mutex<Option<(&'static str, usize)>>,
}

impl Gate for Trap {
    fn before(&self, call: &'static str) -> Result<()> {
        let mut calls = self.calls.lock().unwrap();
        calls.push(call);
        let count = calls.iter().filter(|made| **made == call).count();
        match *self.set.lock().unwrap() == Some((call, count)) {
            true => Err(Error::unavailable("the catalog is down")),
            false => Ok(()),
        }
    }

    fn after(&self, _: &'static str) -> Result<()> {
        Ok(())
    }

    fn now(&self) -> DateTime<Utc> {
        Utc::now()
    }
}

struct Rig {
    lake: Lake,
    catalog: Arc<MemoryCatalog>,
    trap: Arc<Trap>,
}

impl Rig {
    fn new(manners: Manners) -> Self {
        let (catalog, trap) = (Arc::<MemoryCatalog>::default(), Arc::<Trap>::default());
        let gated = Gated::new(catalog.clone(), trap.clone(), manners);
        let lake = Lake::of(Storage::memory().0, Arc::new(gated), Arc::new(Real));
        Self {
            lake,
            catalog,
            trap,
        }
    }

    fn fail(&self, call: &'static str, nth: usize) {
        self.trap.calls.lock().unwrap().clear();
        *self.trap.set.lock().unwrap() = Some((call, nth));
    }

    fn load(&self, strategy: Strategy, csv: &'static str) -> Result<Outcome> {
        let options = LoadOptions {
            into: Some("t".into()),
            strategy: Some(strategy),
            ..LoadOptions::default()
        };
        Ok(self
            .lake
            .load(Input::bytes("t.csv", csv), &options)?
            .outcome)
    }

    fn tables(&self) -> Vec<(TableDef, Vec<Partition>)> {
        let names = self.catalog.list_tables().unwrap();
        let tables = names
            .iter()
            .map(|name| self.catalog.get_table(name).unwrap().unwrap().def);
        tables
            .map(|def| (def.clone(), self.catalog.partitions(&def).unwrap()))
            .collect()
    }

    fn assert_repairable(&self) {
        assert!(!self.lake.verify("t").unwrap().differences.is_empty());
        drop(self.lake.repair("t").unwrap());
        assert_eq!(self.lake.verify("t").unwrap().differences, [""; 0]);
    }
}

#[test]
fn a_failure_between_the_two_tables_leaves_both_as_they_were() {
    for manners in [Manners::Exact, Manners::Rigid] {
        let rig = Rig::new(manners);
        rig.load(Strategy::FullLoadAppend, "a\n1\n").unwrap();
        let before = rig.tables();
        rig.fail("alter_table", 2);
        assert_eq!(
            rig.load(Strategy::FullLoadAppend, "a,b\n2,x\n").unwrap(),
            Outcome::Pending
        );
        assert_eq!(rig.tables(), before);
        rig.assert_repairable();
        assert!(
            rig.tables()
                .iter()
                .all(|(def, _)| def.columns.iter().any(|c| c.name == "b"))
        );
    }
}

#[test]
fn a_first_load_leaves_no_table_if_the_second_fails() {
    let rig = Rig::new(Manners::Exact);
    rig.fail("create_table", 2);
    assert_eq!(
        rig.load(Strategy::FullLoadAppend, "a\n1\n").unwrap(),
        Outcome::Pending
    );
    assert_eq!(rig.tables(), []);
    assert_eq!(
        rig.load(Strategy::FullLoadAppend, "a\n2\n").unwrap(),
        Outcome::Committed
    );
    assert_eq!(rig.lake.describe("t_all").unwrap().rows, Some(2));
    assert_eq!(rig.lake.verify("t").unwrap().differences, [""; 0]);
}

#[test]
fn a_table_whose_new_form_cannot_be_created_gets_its_old_one_and_its_partitions_back() {
    let rig = Rig::new(Manners::Rigid);
    rig.load(Strategy::Append, "a\n1\n").unwrap();
    let before = rig.tables();
    assert_eq!(before[0].1.len(), 1);
    rig.fail("create_table", 1);
    let options = AlterOptions {
        types: vec![("a".into(), ColumnType::String)],
        ..AlterOptions::default()
    };
    assert!(rig.lake.alter("t", &options).unwrap().pending);
    assert_eq!(rig.tables(), before);
    rig.assert_repairable();
}

#[test]
fn a_catalog_that_is_down_at_the_start_stops_the_load() {
    let rig = Rig::new(Manners::Exact);
    rig.load(Strategy::Append, "a\n1\n").unwrap();
    for nth in [1, 2] {
        rig.fail("get_table", nth);
        rig.load(Strategy::Append, "a\n2\n").unwrap_err();
        assert_eq!(rig.lake.history("t", None).unwrap().len(), 1);
    }
}

#[test]
fn an_append_that_changes_no_column_writes_no_table() {
    let rig = Rig::new(Manners::Exact);
    rig.load(Strategy::Append, "a\n1\n").unwrap();
    rig.fail("none", 0);
    rig.load(Strategy::Append, "a\n2\n").unwrap();
    let calls = rig.trap.calls.lock().unwrap();
    assert_eq!(
        *calls,
        ["get_table", "get_table", "get_table", "add_partitions"]
    );
}

#[test]
fn a_failure_right_after_another_commit_is_taken_for_a_lost_race() {
    let rig = Rig::new(Manners::Exact);
    rig.fail("create_table", 1);
    assert_eq!(
        rig.load(Strategy::Append, "a\n1\n").unwrap(),
        Outcome::Pending
    );
    rig.fail("create_table", 1);
    assert_eq!(
        rig.load(Strategy::Append, "a\n2\n").unwrap(),
        Outcome::Committed
    );
    assert_eq!(rig.lake.verify("t").unwrap().differences, [""; 0]);
}
