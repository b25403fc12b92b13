//! A load with its own evolution, alignment, file schema and file naming.
//!
//! Run it with `cargo run --example custom_steps`. It works in a temporary folder.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{RecordBatch, StringArray};
use lakeload::{
    Aligned, Alignment, ByName, Column, Error, ErrorKind, Evolution, Evolve, FileContext,
    FileNaming, FileSchema, Input, Lake, LoadOptions, LoadReport, OutputFormat, PartitionColumns,
    ReadOptions, Result, Target,
};

/// Adds new columns, except those that the sender marks as its own scratch work.
struct NoScratchColumns;

impl Evolution for NoScratchColumns {
    fn evolve(&self, table: &[Column], input: &[Column]) -> Result<Vec<Column>> {
        let mut wanted = input.to_vec();
        wanted.retain(|column| !column.name.starts_with("tmp_"));
        Evolve::Add.evolve(table, &wanted)
    }
}

/// Aligns by name, with country codes in upper case so that `se` and `SE` share a partition.
struct UpperCaseCountries;

impl Alignment for UpperCaseCountries {
    fn align(&self, batch: &RecordBatch, target: &Target) -> Result<Aligned> {
        let mut columns = batch.columns().to_vec();
        for (field, column) in batch.schema_ref().fields().iter().zip(&mut columns) {
            if let ("country", Some(codes)) = (field.name().as_str(), column.as_string_opt::<i32>())
            {
                let codes = codes.iter().map(|code| code.map(str::to_uppercase));
                *column = Arc::new(codes.collect::<StringArray>());
            }
        }
        let batch = RecordBatch::try_new(batch.schema(), columns)
            .map_err(|error| Error::new(ErrorKind::Data, error.to_string()))?;
        ByName.align(&batch, target)
    }
}

/// Keeps card numbers out of the files. The table has the column, and it reads as null.
struct NoCardNumbers;

impl FileSchema for NoCardNumbers {
    fn file_columns(&self, columns: &[Column], partition_fields: &[String]) -> Vec<String> {
        let mut names = PartitionColumns::Omit.file_columns(columns, partition_fields);
        names.retain(|name| name != "card");
        names
    }
}

/// Names files such as `orders-20240615-<uuid>.parquet`.
struct DatedNames;

impl FileNaming for DatedNames {
    fn name(&self, file: &FileContext<'_>) -> String {
        format!("orders-{}-{}", file.time.format("%Y%m%d"), file.uuid)
    }
}

const ORDERS: &str = "\
id,country,card,tmp_score
1,se,4000-0001,0.3
2,SE,4000-0002,0.9
3,us,4000-0003,0.1
";

/// Loads the orders, and returns the report with the table as CSV.
fn load(lake: &Lake) -> Result<(LoadReport, String)> {
    let mut options = LoadOptions::default();
    options
        .set("strategy", "append")?
        .set("partition-by", "country")?
        .set("at", "2024-06-15")?
        .set_evolution(NoScratchColumns)
        .set_alignment(UpperCaseCountries)
        .set_file_schema(NoCardNumbers)
        .set_file_naming(DatedNames);
    let report = lake.load(Input::bytes("orders.csv", ORDERS), &options)?;

    let mut csv = Vec::new();
    let mut rows = lake.read(&report.dataset, &ReadOptions::default())?;
    rows.write(OutputFormat::Csv, &mut csv)?;
    Ok((report, String::from_utf8_lossy(&csv).into_owned()))
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;
    let (report, table) = load(&Lake::open(&folder.path().to_string_lossy())?)?;
    println!("{}\n\n{table}", report.files.join("\n"));
    Ok(())
}

#[test]
fn each_step_has_its_effect() {
    let folder = tempfile::tempdir().unwrap();
    let lake = Lake::open(folder.path().to_str().unwrap()).unwrap();
    let (report, table) = load(&lake).unwrap();
    assert_eq!(table, "id,card,country\n1,,SE\n2,,SE\n3,,US\n");
    assert_eq!(report.files.len(), 2);
    assert!(report.files[0].contains("/all.parquet/country=SE/orders-20240615-"));
}
