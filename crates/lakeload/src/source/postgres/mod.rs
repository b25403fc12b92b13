//! PostgreSQL, streamed from one read-only repeatable-read transaction.

mod connect;
mod tls;
mod wire;

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use tokio_postgres::types::{FromSql, Kind, Type};
use tokio_postgres::{Client, Row, RowStream};

use super::database::{self, Cell, Database, Declared, PAGE_BYTES, Page, Pages, Selection};
use super::reader::{Reader, Setup};
use crate::error::{Error, Result, quoted};
use crate::monitor::Monitor;
use crate::storage::block_on;
use connect::{Server, failure};
use wire::Wire;

/// The settings make the text of other types exact, and the same on every server.
const BEGIN: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; \
    SET LOCAL DateStyle = ISO; SET LOCAL IntervalStyle = iso_8601; \
    SET LOCAL extra_float_digits = 3; SET LOCAL bytea_output = hex";

/// `url` starts with `postgres://` or `postgresql://`, and may hold a password.
pub(super) fn open(url: &str, setup: &Arc<Setup>) -> Result<Box<dyn Reader>> {
    let selection = Selection::of(&setup.context.options)?.ok_or_else(|| {
        Error::usage("say what to load from PostgreSQL with --source-table NAME or --query SQL")
    })?;
    database::open(Postgres::open(url, selection)?, setup)
}

struct Postgres {
    name: String,
    client: Arc<Client>,
    sql: String,
    columns: Vec<Declared>,
    wires: Arc<[Wire]>,
}

impl Postgres {
    fn open(url: &str, selection: Selection) -> Result<Self> {
        let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
        let server = Server::parse(url, variable)?;
        let (name, client) = (server.name(), Arc::new(server.connect()?));
        let shared = client.clone();
        let described = block_on(async move {
            shared.batch_execute(BEGIN).await?;
            let query = match selection {
                Selection::Query(query) => query,
                Selection::Table(table) => {
                    format!("SELECT * FROM {}", find_table(&shared, &table).await?)
                }
            };
            Ok((shared.prepare(&query).await?, query))
        });
        let (statement, query) = described.map_err(|error| failure(&name, &error))?;
        if statement.columns().is_empty() {
            return Err(Error::usage(format!(
                "{name}: there are no columns to load; give a SELECT statement or a table"
            )));
        }
        let (mut selected, mut aliases) = (Vec::new(), Vec::new());
        let (mut columns, mut wires) = (Vec::new(), Vec::new());
        for (index, column) in statement.columns().iter().enumerate() {
            let alias = format!("c{index}");
            let (expression, wire) = select(&alias, column.type_());
            columns.push(Declared {
                header: column.name().to_string(),
                column_type: Some(wire.column_type(column.type_modifier())),
            });
            selected.push(expression);
            aliases.push(alias);
            wires.push(wire);
        }
        let (selected, aliases) = (selected.join(", "), aliases.join(", "));
        Ok(Self {
            name,
            client,
            sql: format!("SELECT {selected} FROM ({query}\n) AS source ({aliases})"),
            columns,
            wires: wires.into(),
        })
    }
}

/// The table's quoted name. It is looked up as written, and then as SQL would read it.
async fn find_table(client: &Client, table: &str) -> Result<String, tokio_postgres::Error> {
    let literal = "SELECT oid::regclass::text FROM pg_class WHERE relkind IN ('r','p','v','m','f') \
        AND (relname = $1::text AND pg_table_is_visible(oid) \
        OR (SELECT nspname FROM pg_namespace n WHERE n.oid = relnamespace) || '.' || relname = $1)";
    match client.query(literal, &[&table]).await?.first() {
        Some(row) => row.try_get(0),
        None => {
            let as_sql = "SELECT $1::text::regclass::text";
            client.query_one(as_sql, &[&table]).await?.try_get(0)
        }
    }
}

/// The expression that gives column `alias` in a form that we read.
fn select(alias: &str, sql_type: &Type) -> (String, Wire) {
    match (Wire::of(sql_type), sql_type.kind()) {
        (Some(wire), _) => (alias.into(), wire),
        (None, Kind::Array(_)) => (format!("{alias}::text[]"), Wire::Array(Wire::Text.into())),
        // A cast to text is not always the type's own output, and `IS NULL` looks inside rows.
        (None, _) => (
            format!("CASE num_nulls({alias}) WHEN 0 THEN format('%s', {alias}) END"),
            Wire::Text,
        ),
    }
}

impl Database for Postgres {
    fn name(&self) -> &str {
        &self.name
    }

    fn columns(&self) -> &[Declared] {
        &self.columns
    }

    fn pages(&self, monitor: &Monitor) -> Result<Pages> {
        let (client, sql) = (self.client.clone(), self.sql.clone());
        let started = watched(monitor, async move {
            client.query_raw(&sql, std::iter::empty::<i32>()).await
        })?;
        let mut rows = Some(Box::pin(started.map_err(|e| failure(&self.name, &e))?));
        let (name, wires, columns) = (self.name.clone(), self.wires.clone(), self.columns.clone());
        let monitor = monitor.clone();
        let mut next_page = move || {
            let Some(stream) = rows.take() else {
                return Ok(None);
            };
            let fetched = watched(&monitor, fetch(stream))?;
            let (page, rest) = fetched.map_err(|error| failure(&name, &error))?;
            rows = rest;
            decode(&page, &wires, &columns)
                .map(Some)
                .map_err(|error| error.context(&name))
        };
        Ok(Box::new(std::iter::from_fn(move || {
            next_page().transpose()
        })))
    }
}

/// Waits for the server, but not past a cancellation.
fn watched<T: Send + 'static>(
    monitor: &Monitor,
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T> {
    let monitor = monitor.clone();
    block_on(async move {
        let mut work = pin!(work);
        loop {
            match tokio::time::timeout(Duration::from_millis(200), &mut work).await {
                Ok(done) => return Ok(done),
                Err(_) => monitor.check()?,
            }
        }
    })
}

type Stream = Pin<Box<RowStream>>;

/// The next rows, and the stream unless it has ended.
async fn fetch(mut stream: Stream) -> Result<(Vec<Row>, Option<Stream>), tokio_postgres::Error> {
    let (mut rows, mut bytes) = (Vec::new(), 0);
    while bytes < PAGE_BYTES {
        let Some(row) = stream.next().await.transpose()? else {
            return Ok((rows, None));
        };
        bytes += row.raw_size_bytes() + row.len() * size_of::<Cell>();
        rows.push(row);
    }
    Ok((rows, Some(stream)))
}

fn decode(rows: &[Row], wires: &[Wire], columns: &[Declared]) -> Result<Page> {
    let column = |(index, wire): (usize, &Wire)| {
        let cell = |row: &Row| match row.try_get(index).ok()? {
            Some(Raw(bytes)) => wire.decode(bytes),
            None => Some(Cell::Null),
        };
        rows.iter().map(cell).collect::<Option<_>>().ok_or_else(|| {
            Error::data(format!(
                "column {} holds a value beyond its Hive type; cast it to text in --query",
                quoted(&columns[index].header)
            ))
        })
    };
    wires.iter().enumerate().map(column).collect()
}

/// A value's bytes, whatever its type.
struct Raw<'a>(&'a [u8]);

impl<'a> FromSql<'a> for Raw<'a> {
    fn from_sql(
        _: &Type,
        bytes: &'a [u8],
    ) -> Result<Self, Box<dyn std::error::Error + Sync + Send>> {
        Ok(Self(bytes))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}
