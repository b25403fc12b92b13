//! Layouts for folders and tables whose partition keys already have names.

use super::{DatePart, Key, Layout, PartitionFormat, Partitioning};
use crate::error::Result;
use crate::schema::Column;

impl Layout {
    /// Each key is the value of the column of its name.
    pub(crate) fn of_values<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        let key = |name: &str| Key {
            name: name.into(),
            field: Some(name.into()),
            part: None,
        };
        let keys = names.into_iter().map(key).collect();
        Self { keys }
    }

    /// By load time, if the names are `year`, `month` and so on, with or without `load_`.
    pub(crate) fn of_date_parts(names: &[String]) -> Option<Self> {
        let key = |(name, part): (&String, &DatePart)| {
            (name.strip_prefix("load_").unwrap_or(name) == part.name()).then(|| Key {
                name: name.clone(),
                field: None,
                part: Some(*part),
            })
        };
        let parts = PartitionFormat::ALL
            .get(names.len().checked_sub(1)?)?
            .parts();
        let keys = names.iter().zip(parts).map(key).collect::<Option<_>>()?;
        Some(Self { keys })
    }

    pub(crate) fn has_year(&self) -> bool {
        self.keys.iter().any(|key| key.part == Some(DatePart::Year))
    }

    /// The layout that `spec` gives, if its keys have the names of this one's. Without a `format`,
    /// the number of keys decides it.
    pub(crate) fn respelled(
        &self,
        spec: &Partitioning,
        format: Option<PartitionFormat>,
        columns: &[Column],
    ) -> Result<Option<Self>> {
        let by_count = PartitionFormat::ALL.get(self.keys.len().saturating_sub(1));
        let format = format.or(by_count.copied()).unwrap_or_default();
        let layout = Self::resolve(spec, format, columns)?;
        let names = |layout: &Self| Vec::from_iter(layout.keys.iter().map(|key| key.name.clone()));
        Ok((names(&layout) == names(self)).then_some(layout))
    }
}
