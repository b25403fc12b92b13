//! Thrift's binary protocol, as values that need no schema and so lose no field.

use std::collections::BTreeMap;
use std::io::Read;

use thrift::protocol::{
    TBinaryInputProtocol, TBinaryOutputProtocol, TFieldIdentifier, TInputProtocol, TListIdentifier,
    TMapIdentifier, TMessageIdentifier, TMessageType, TOutputProtocol, TType,
};
use thrift::{ProtocolErrorKind, TConfiguration, new_protocol_error};

// A reply beyond these is no metastore's.
const MAX_DEPTH: usize = 32;
const MAX_VALUES: usize = 8 << 20;
const MAX_TEXT_BYTES: usize = 16 << 20;
const MAX_REPLY_BYTES: u64 = 512 << 20;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Value {
    Bool(bool),
    I8(i8),
    I16(i16),
    I32(i32),
    I64(i64),
    /// The bits of a double.
    Double(u64),
    Uuid(uuid::Uuid),
    Bytes(Vec<u8>),
    Struct(Struct),
    /// `TType::List` or `TType::Set`, the type of the items, and the items.
    List(TType, TType, Vec<Value>),
    Map(TType, TType, Vec<(Value, Value)>),
}

/// Fields by their numbers. One that is missing or of another type reads as empty.
#[derive(Clone, Debug, Default, PartialEq)]
pub(in crate::catalog) struct Struct(BTreeMap<i16, Value>);

impl Struct {
    pub(super) const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub(super) fn with(mut self, id: i16, value: impl Into<Value>) -> Self {
        self.0.insert(id, value.into());
        self
    }

    pub(super) fn get(&self, id: i16) -> Option<&Value> {
        self.0.get(&id)
    }

    pub(super) fn first(&self) -> Option<(i16, &Value)> {
        self.0.first_key_value().map(|(id, value)| (*id, value))
    }

    pub(super) fn text(&self, id: i16) -> String {
        self.get(id).and_then(Value::text).unwrap_or_default()
    }

    pub(super) fn child(&self, id: i16) -> &Struct {
        static EMPTY: Struct = Struct::new();
        self.get(id).and_then(Value::fields).unwrap_or(&EMPTY)
    }

    fn items(&self, id: i16) -> &[Value] {
        match self.get(id) {
            Some(Value::List(_, _, items)) => items,
            _ => &[],
        }
    }

    pub(super) fn texts(&self, id: i16) -> Vec<String> {
        self.items(id).iter().filter_map(Value::text).collect()
    }

    pub(super) fn children(&self, id: i16) -> impl Iterator<Item = &Struct> {
        self.items(id).iter().filter_map(Value::fields)
    }

    pub(super) fn map(&self, id: i16) -> BTreeMap<String, String> {
        let Some(Value::Map(_, _, pairs)) = self.get(id) else {
            return BTreeMap::new();
        };
        (pairs.iter())
            .filter_map(|(key, value)| key.text().zip(value.text()))
            .collect()
    }
}

impl Value {
    fn text(&self) -> Option<String> {
        match self {
            Self::Bytes(bytes) => Some(String::from_utf8_lossy(bytes).into()),
            _ => None,
        }
    }

    fn fields(&self) -> Option<&Struct> {
        match self {
            Self::Struct(fields) => Some(fields),
            _ => None,
        }
    }

    pub(super) fn texts(items: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let items = items.into_iter().map(|text| text.as_ref().into());
        Self::List(TType::List, TType::String, items.collect())
    }

    pub(super) fn structs(items: impl IntoIterator<Item = Struct>) -> Self {
        let items = items.into_iter().map(Self::Struct);
        Self::List(TType::List, TType::Struct, items.collect())
    }

    pub(super) fn map<T: AsRef<str>>(pairs: impl IntoIterator<Item = (T, T)>) -> Self {
        let pairs =
            (pairs.into_iter()).map(|(key, value)| (key.as_ref().into(), value.as_ref().into()));
        Self::Map(TType::String, TType::String, pairs.collect())
    }

    fn wire_type(&self) -> TType {
        match self {
            Self::Bool(_) => TType::Bool,
            Self::I8(_) => TType::I08,
            Self::I16(_) => TType::I16,
            Self::I32(_) => TType::I32,
            Self::I64(_) => TType::I64,
            Self::Double(_) => TType::Double,
            Self::Uuid(_) => TType::Uuid,
            Self::Bytes(_) => TType::String,
            Self::Struct(_) => TType::Struct,
            Self::List(kind, ..) => *kind,
            Self::Map(..) => TType::Map,
        }
    }

    fn write(&self, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
        match self {
            Self::Bool(value) => out.write_bool(*value),
            Self::I8(value) => out.write_i8(*value),
            Self::I16(value) => out.write_i16(*value),
            Self::I32(value) => out.write_i32(*value),
            Self::I64(value) => out.write_i64(*value),
            Self::Double(bits) => out.write_double(f64::from_bits(*bits)),
            Self::Uuid(value) => out.write_uuid(value),
            Self::Bytes(bytes) => out.write_bytes(bytes),
            Self::Struct(fields) => write_struct(fields, out),
            // This protocol writes a set as it does a list, and marks the end of neither.
            Self::List(_, item_type, items) => {
                out.write_list_begin(&TListIdentifier::new(*item_type, items.len() as i32))?;
                items.iter().try_for_each(|item| item.write(out))
            }
            Self::Map(key_type, value_type, pairs) => {
                out.write_map_begin(&TMapIdentifier::new(
                    *key_type,
                    *value_type,
                    pairs.len() as i32,
                ))?;
                (pairs.iter())
                    .try_for_each(|(key, value)| key.write(out).and_then(|()| value.write(out)))
            }
        }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Self::Bytes(text.into())
    }
}

impl From<&String> for Value {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Self {
        Self::Bool(value)
    }
}

impl From<Struct> for Value {
    fn from(fields: Struct) -> Self {
        Self::Struct(fields)
    }
}

fn write_struct(fields: &Struct, out: &mut dyn TOutputProtocol) -> thrift::Result<()> {
    for (id, value) in &fields.0 {
        out.write_field_begin(&TFieldIdentifier {
            name: None,
            field_type: value.wire_type(),
            id: Some(*id),
        })?;
        value.write(out)?;
    }
    out.write_field_stop()
}

/// A call, a reply or an exception.
#[derive(Debug, PartialEq)]
pub(super) struct Message {
    pub kind: TMessageType,
    pub method: String,
    pub body: Struct,
}

impl Message {
    pub(super) fn to_bytes(&self) -> thrift::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        let mut out = TBinaryOutputProtocol::new(&mut bytes, true);
        out.write_message_begin(&TMessageIdentifier::new(&self.method, self.kind, 0))?;
        write_struct(&self.body, &mut out)?;
        Ok(bytes)
    }

    pub(super) fn read(input: impl Read) -> thrift::Result<Self> {
        let limits = TConfiguration::builder()
            .max_string_size(Some(MAX_TEXT_BYTES))
            .build()?;
        let mut input =
            TBinaryInputProtocol::with_config(input.take(MAX_REPLY_BYTES), true, limits);
        let head = input.read_message_begin()?;
        let body = Reader {
            input: &mut input,
            values: 0,
        }
        .fields(0)?;
        Ok(Self {
            kind: head.message_type,
            method: head.name,
            body,
        })
    }
}

struct Reader<'a> {
    input: &'a mut dyn TInputProtocol,
    values: usize,
}

impl Reader<'_> {
    fn fields(&mut self, depth: usize) -> thrift::Result<Struct> {
        let mut fields = Struct::new();
        loop {
            let field = self.input.read_field_begin()?;
            if field.field_type == TType::Stop {
                return Ok(fields);
            }
            fields.0.insert(
                field.id.unwrap_or_default(),
                self.value(field.field_type, depth + 1)?,
            );
        }
    }

    fn value(&mut self, wire_type: TType, depth: usize) -> thrift::Result<Value> {
        self.values += 1;
        if depth > MAX_DEPTH || self.values > MAX_VALUES {
            return Err(new_protocol_error(
                ProtocolErrorKind::SizeLimit,
                "the reply is too large or too deep",
            ));
        }
        Ok(match wire_type {
            TType::Bool => Value::Bool(self.input.read_bool()?),
            TType::I08 => Value::I8(self.input.read_i8()?),
            TType::I16 => Value::I16(self.input.read_i16()?),
            TType::I32 => Value::I32(self.input.read_i32()?),
            TType::I64 => Value::I64(self.input.read_i64()?),
            TType::Double => Value::Double(self.input.read_double()?.to_bits()),
            TType::Uuid => Value::Uuid(self.input.read_uuid()?),
            TType::String => Value::Bytes(self.input.read_bytes()?),
            TType::Struct => Value::Struct(self.fields(depth)?),
            TType::List | TType::Set => {
                let list = self.input.read_list_begin()?;
                let items = (0..list.size).map(|_| self.value(list.element_type, depth + 1));
                Value::List(
                    wire_type,
                    list.element_type,
                    items.collect::<Result<_, _>>()?,
                )
            }
            TType::Map => {
                let map = self.input.read_map_begin()?;
                let [key, value] = [map.key_type, map.value_type].map(|t| t.unwrap_or(TType::Stop));
                let pairs = (0..map.size)
                    .map(|_| Ok((self.value(key, depth + 1)?, self.value(value, depth + 1)?)));
                Value::Map(key, value, pairs.collect::<thrift::Result<_>>()?)
            }
            _ => {
                return Err(new_protocol_error(
                    ProtocolErrorKind::InvalidData,
                    "a value has no type",
                ));
            }
        })
    }
}
