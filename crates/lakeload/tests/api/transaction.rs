//! A load over several tasks.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
use lakeload::{ErrorKind, ExpireOptions, Outcome, Staged, Transaction};

use crate::support::{TestLake, options};

fn batch(n: i64) -> RecordBatch {
    RecordBatch::try_from_iter([("n", Arc::new(Int64Array::from(vec![n])) as ArrayRef)]).unwrap()
}

fn begin(test: &TestLake, strategy: &str) -> Transaction {
    let options = options(&[("into", "t"), ("strategy", strategy)]);
    test.lake.begin(&batch(0).schema(), &options).unwrap()
}

/// Writes the row `task`, as another process would.
fn write(transaction: &Transaction, task: i64) -> Staged {
    let sent: Transaction =
        serde_json::from_str(&serde_json::to_string(transaction).unwrap()).unwrap();
    let rows = RecordBatchIterator::new([Ok(batch(task))], batch(0).schema());
    sent.write(task as u64, rows).unwrap()
}

fn numbers(test: &TestLake, table: &str) -> Vec<i64> {
    test.rows(table)
        .iter()
        .map(|row| row["n"].as_i64().unwrap())
        .collect()
}

#[test]
fn only_the_given_results_are_committed_and_a_late_abort_or_commit_changes_nothing() {
    for (strategy, table) in [
        ("full_load", "t"),
        ("full_load_append", "t_all"),
        ("append", "t"),
        ("snapshot", "t"),
    ] {
        let test = TestLake::new();
        let transaction = begin(&test, strategy);
        let [two, retried, one] = [2, 1, 1].map(|task| write(&transaction, task));
        let twice = test
            .lake
            .commit(transaction.clone(), vec![one.clone(), retried]);
        assert_eq!(twice.unwrap_err().kind(), ErrorKind::Usage);

        let commit = || {
            test.lake
                .commit(transaction.clone(), vec![two.clone(), one.clone()])
                .unwrap()
                .outcome
        };
        assert_eq!(commit(), Outcome::Committed);
        test.lake.abort(transaction.clone()).unwrap();
        assert_eq!(commit(), Outcome::AlreadyLoaded);
        assert_eq!(numbers(&test, table), [1, 2], "{strategy}");
        assert!(test.lake.verify("t").unwrap().differences.is_empty());
        assert!(!test.path("lake/default/t/_lakeload/staging").exists());
    }
}

#[test]
fn a_transaction_that_was_aborted_or_cleared_cannot_commit() {
    let test = TestLake::new();
    drop(
        test.load("a.csv", "n\n7\n", &[("strategy", "append")])
            .unwrap(),
    );
    let mut at_once = ExpireOptions::default();
    at_once.grace = Some(Default::default());
    for by_expire in [false, true] {
        let transaction = begin(&test, "append");
        let staged = write(&transaction, 1);
        match by_expire {
            true => drop(test.lake.expire("t", &at_once).unwrap()),
            false => test.lake.abort(transaction.clone()).unwrap(),
        }
        let error = test.lake.commit(transaction, vec![staged]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Conflict);
        assert_eq!(numbers(&test, "t"), [7]);
    }
}
