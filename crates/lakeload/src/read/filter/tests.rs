use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, StringArray};

use super::*;
use crate::error::ErrorKind;
use crate::schema::ColumnType;

/// The rows that pass, of one column `a` of `column_type` that holds `values` ("-" is null).
fn passing(column_type: &str, values: &[&str], condition: &str) -> Result<Vec<String>> {
    let column_type: ColumnType = column_type.parse()?;
    let texts: StringArray = values
        .iter()
        .map(|value| Some(*value).filter(|value| *value != "-"))
        .collect();
    let array = arrow_cast::cast(&texts, &column_type.to_arrow()).unwrap();
    let filter = Filter::new(Some(condition), &[Column::new("a", column_type)])?;
    let passing = filter.may_pass(&[Facts::Values(array)], values.len());
    Ok(passing
        .set_indices()
        .map(|row| values[row].to_owned())
        .collect())
}

#[track_caller]
fn check(column_type: &str, values: &[&str], cases: &[(&str, &[&str])]) {
    for (condition, expected) in cases {
        assert_eq!(
            passing(column_type, values, condition).unwrap(),
            *expected,
            "{condition}"
        );
    }
}

#[test]
fn null_follows_sql() {
    check(
        "int",
        &["1", "2", "-"],
        &[
            ("a = 1", &["1"]),
            ("a <> 1", &["2"]),
            ("NOT a = 1", &["2"]),
            ("NOT NOT (a != 1)", &["2"]),
            ("a = NULL OR NOT a = NULL", &[]),
            ("a IS NULL", &["-"]),
            ("a IS NOT NULL AND 1 = 1", &["1", "2"]),
            ("a IN (1, NULL)", &["1"]),
            ("a NOT IN (1, NULL)", &[]),
            ("a NOT IN (3, 1)", &["2"]),
            ("a NOT BETWEEN 2 AND NULL", &["1"]),
            ("a = 1 OR TRUE", &["1", "2", "-"]),
            ("NOT (a = 1 AND FALSE)", &["1", "2", "-"]),
            ("a IS DISTINCT FROM 1", &["2", "-"]),
            ("a = 1 OR a = 2 AND a = 3", &["1"]),
            ("2 > A", &["1"]),
            ("\"a\" >= `a`", &["1", "2"]),
        ],
    );
    check(
        "boolean",
        &["true", "false", "-"],
        &[
            ("a", &["true"]),
            ("NOT a", &["false"]),
            ("a IS NOT TRUE", &["false", "-"]),
        ],
    );
}

#[test]
fn numbers_never_round() {
    let (big, bigger, least) = (
        "9007199254740992",
        "9007199254740993",
        "-9223372036854775808",
    );
    check(
        "bigint",
        &[least, "-2", "1", "2", big, bigger],
        &[
            ("a = 9007199254740993", &[bigger]),
            ("a = 9007199254740993.0", &[bigger]),
            ("a = 1.5 OR a IN (1.5, -1.5)", &[]),
            ("a > -2.5 AND a < 1.5", &["-2", "1"]),
            ("a <= -1.5", &[least, "-2"]),
            ("a = -9223372036854775808", &[least]),
            ("a > 1e100 OR a < -1e100 OR a = 1e-100", &[]),
            ("a = '2' OR a = 0.1e1", &["1", "2"]),
        ],
    );
    let long = "123456789012345678901234567890123456.78";
    check(
        "decimal(38,2)",
        &["0.10", "0.11", long],
        &[
            ("a = .1", &["0.10"]),
            (
                "a > 0.105 AND a < 123456789012345678901234567890123456.78",
                &["0.11"],
            ),
            ("a > 123456789012345678901234567890123456.779", &[long]),
        ],
    );
    check("float", &["0.1", "0.2"], &[("a = 0.1", &["0.1"])]);
    check(
        "double",
        &["-0.0", "0.1", "NaN"],
        &[
            ("a = 0", &["-0.0"]),
            ("a > 0.1", &["NaN"]),
            ("a = 'NaN'", &["NaN"]),
        ],
    );
}

#[test]
fn text_meets_a_number_as_a_number() {
    check(
        "string",
        &["06", "10", "june", "-"],
        &[
            ("a = 6", &["06"]),
            ("a = '06'", &["06"]),
            ("a = '6'", &[]),
            ("a > 6", &["10"]),
            ("a <> 6", &["10"]),
            ("a BETWEEN 5 AND 9", &["06"]),
            ("a IN (7, 6, 'june')", &["06", "june"]),
        ],
    );
}

#[test]
fn like_has_two_wildcards_and_no_other_special_character() {
    check(
        "string",
        &["a.c", "abc", "a%c", "aéc", "A\nC", "a\\c", "it's"],
        &[
            ("a LIKE 'a.c'", &["a.c"]),
            (
                "a LIKE 'a_c' AND a NOT LIKE '%b%'",
                &["a.c", "a%c", "aéc", "a\\c"],
            ),
            ("a LIKE 'a!%c' ESCAPE '!'", &["a%c"]),
            ("a LIKE 'a\\c'", &["a\\c"]),
            ("a ILIKE 'a%' AND a LIKE '%C'", &["A\nC"]),
            ("a = 'it''s'", &["it's"]),
        ],
    );
}

#[test]
fn times_compare_in_utc() {
    let (noon, later) = ("2024-06-15 12:00:00", "2024-06-15 12:00:00.000001");
    check(
        "timestamp",
        &[noon, later],
        &[
            ("a = '2024-06-15T14:00:00+02:00'", &[noon]),
            ("a > '2024-06-15 12:00'", &[later]),
            ("a >= TIMESTAMP '2024-06-15 12:00:00.0000005'", &[later]),
            ("a > DATE '2024-06-15' AND a < '9999-12-31'", &[noon, later]),
        ],
    );
    check(
        "date",
        &["2024-06-15", "2024-06-16"],
        &[
            ("a >= '2024-06-15 00:00:01'", &["2024-06-16"]),
            ("a = '2024-06-15'", &["2024-06-15"]),
        ],
    );
}

#[test]
fn mistakes_are_named() {
    for (column_type, condition, part) in [
        ("int", "", "found the end"),
        ("int", "b = 1", "no column \"b\"; choose from: a"),
        (
            "int",
            "a = 'x'",
            "a is int, and cannot be compared with \"x\"",
        ),
        ("int", "a = 1; DROP TABLE t", "\";\" at character 6"),
        ("int", "abs(a) = 1", "no functions"),
        ("int", "a", "not boolean"),
        ("int", "a.b = 1", "not a struct"),
        ("int", "a LIKE '1%'", "LIKE needs text"),
        ("int", "a IN ()", "a column or a value"),
        ("int", "'a' = 1", "single quotes"),
        ("date", "a = 2024-06-15", "single quotes"),
        ("date", "a = '2024-02-30'", "write '2024-06-15'"),
        ("string", "a = 'open", "Unterminated"),
    ] {
        let error = passing(column_type, &[], condition).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Usage);
        assert!(error.to_string().contains(part), "{condition}: {error}");
    }
}

#[test]
fn long_and_deep_conditions_fit_a_small_stack() {
    let run = || {
        let chain = format!("{}a = 2", "a = 7 OR ".repeat(20_000));
        let list = format!("a IN ({}2)", "7,".repeat(20_000));
        let deepest = format!("{}a = 2{}", "NOT (".repeat(64), ")".repeat(64));
        for condition in [chain, list, deepest, "NOT ".repeat(20_000) + "a = 2"] {
            assert_eq!(passing("int", &["1", "2"], &condition).unwrap(), ["2"]);
        }
        for condition in [
            "(".repeat(20_000),
            "-".repeat(3) + &"- ".repeat(20_000),
            "a".to_owned() + &".a".repeat(20_000),
        ] {
            assert!(passing("int", &[], &condition).is_err());
        }
    };
    std::thread::Builder::new()
        .stack_size(1 << 20)
        .spawn(run)
        .unwrap()
        .join()
        .unwrap();
}

fn random_condition(random: &mut fastrand::Rng, depth: u32) -> String {
    let mut value = || ["1", "2", "2.5", "3", "5", "NULL"][random.usize(..6)];
    let (x, y, z) = (value(), value(), value());
    match random.u8(..if depth == 0 { 4 } else { 7 }) {
        0 => format!(
            "a {} {x}",
            ["=", "<>", "<", "<=", ">", ">="][random.usize(..6)]
        ),
        1 => format!("a IN ({x}, {y}, {z})"),
        2 => format!("a BETWEEN {x} AND {y}"),
        3 => "a IS NULL".into(),
        4 => format!("NOT ({})", random_condition(random, depth - 1)),
        join => {
            let (left, right) = (
                random_condition(random, depth - 1),
                random_condition(random, depth - 1),
            );
            format!(
                "({left}) {} ({right})",
                if join == 5 { "AND" } else { "OR" }
            )
        }
    }
}

#[test]
fn a_range_is_never_pruned_when_one_of_its_rows_passes() {
    let (mut random, mut pruned) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..3000 {
        let condition = random_condition(&mut random, 2);
        let values: Vec<Option<i64>> = (0..3)
            .map(|_| Some(random.i64(0..6)).filter(|value| *value > 0))
            .collect();
        let bound =
            |bound: Option<&i64>| Arc::new(Int64Array::from(vec![bound.copied()])) as ArrayRef;
        let ranges = Ranges {
            min: bound(values.iter().flatten().min().filter(|_| random.u8(..8) > 0)),
            max: bound(values.iter().flatten().max().filter(|_| random.u8(..8) > 0)),
            may_have_null: vec![values.contains(&None)],
            may_have_value: vec![values.iter().any(Option::is_some)],
        };
        let filter =
            Filter::new(Some(&condition), &[Column::new("a", ColumnType::BigInt)]).unwrap();
        let rows = filter.may_pass(
            &[Facts::Values(Arc::new(Int64Array::from(values.clone())))],
            3,
        );
        if !filter.may_pass(&[Facts::Ranges(ranges)], 1).value(0) {
            assert_eq!(rows.count_set_bits(), 0, "{condition} on {values:?}");
            pruned += 1;
        }
    }
    assert!(pruned > 500, "{pruned}");
}
