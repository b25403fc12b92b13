//! A lake in a temporary folder.

use std::path::PathBuf;

use lakeload::{Input, Lake, LoadOptions, LoadReport, OutputFormat, ReadOptions, Result};
use serde_json::Value;
use tempfile::TempDir;

/// Load options from flags' names and values, such as `[("into", "t"), ("strategy", "append")]`.
#[track_caller]
pub fn options(settings: &[(&str, &str)]) -> LoadOptions {
    let mut options = LoadOptions::default();
    for (name, value) in settings {
        options.set(name, value).unwrap();
    }
    options
}

/// The lake is the folder's `lake/`.
pub struct TestLake {
    pub lake: Lake,
    folder: TempDir,
}

impl TestLake {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let root = folder.path().canonicalize().unwrap().join("lake");
        Self {
            lake: Lake::open(root.to_str().unwrap()).unwrap(),
            folder,
        }
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(relative)
    }

    /// Writes a file, and returns its path.
    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.path(relative);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path.to_str().unwrap().to_owned()
    }

    /// Loads `content` as a file called `name`. The dataset is `t`, unless `settings` name another.
    pub fn load(
        &self,
        name: &str,
        content: impl AsRef<[u8]>,
        settings: &[(&str, &str)],
    ) -> Result<LoadReport> {
        let mut options = options(settings);
        options.into.get_or_insert_with(|| "t".into());
        self.lake
            .load(Input::bytes(name, content.as_ref().to_vec()), &options)
    }

    /// The rows as `read --format jsonl` prints them.
    pub fn read(&self, table: &str, options: &ReadOptions) -> Result<Vec<Value>> {
        let mut json = Vec::new();
        self.lake
            .read(table, options)?
            .write(OutputFormat::Json, &mut json)?;
        Ok(serde_json::from_slice(&json).unwrap())
    }

    /// Every row of the table.
    #[track_caller]
    pub fn rows(&self, table: &str) -> Vec<Value> {
        self.read(table, &ReadOptions::default()).unwrap()
    }

    /// Every row of the table, as an array of arrays.
    #[track_caller]
    pub fn values(&self, table: &str) -> Value {
        let values = |row: &Value| Value::from_iter(row.as_object().unwrap().values().cloned());
        self.rows(table).iter().map(values).collect()
    }

    /// The table's columns and then its partition keys, each as `name type`.
    #[track_caller]
    pub fn columns(&self, table: &str) -> Vec<String> {
        let info = self.lake.describe(table).unwrap();
        let columns = info.columns.iter().chain(&info.partition_keys);
        columns
            .map(|column| format!("{} {}", column.name, column.column_type))
            .collect()
    }
}
