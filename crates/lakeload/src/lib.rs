//! Lands records in a data lake as Parquet, and keeps the Hive tables over them right.

mod catalog;
mod dataset;
mod definition;
mod error;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod lake;
mod load;
mod log;
mod monitor;
mod partition;
mod publish;
mod read;
mod schema;
#[cfg(test)]
mod simulation;
mod source;
mod storage;
mod upkeep;
mod world;
mod write;

pub use catalog::Dialect;

pub use definition::{Definition, LoadOptions, MaxRejects, Strategy};
pub use definition::{parse_size, parse_span, parse_time};

pub use dataset::Commit;
pub use error::{Error, ErrorKind, Fault, Result};
pub use lake::{Lake, LakeOptions};
pub use load::{LoadReport, Outcome, Staged, Transaction};
pub use monitor::Monitor;

pub use partition::{PartitionFormat, Partitioning};

pub use read::{OutputFormat, PartitionFiles, PartitionInfo, ReadOptions, Rows, TableInfo};

pub use schema::{Aligned, Alignment, BadValue, ByName, Target};
pub use schema::{
    Column, ColumnType, DeclaredSchema, Evolution, Evolve, FileSchema, PartitionColumns,
};

pub use source::{Format, Input, InputOptions};

pub use upkeep::{
    AdoptOptions, AlterOptions, CompactOptions, DropOptions, ExpireOptions, RestoreOptions,
    UpkeepReport, Verification,
};

pub use write::{Compression, FileContext, FileNaming};
