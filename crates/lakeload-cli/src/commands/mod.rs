//! One module for each group of commands: its arguments, and how its answer reads.

pub(crate) mod history;
pub(crate) mod inspect;
pub(crate) mod load;
mod load_flags;
pub(crate) mod read;
pub(crate) mod upkeep;
