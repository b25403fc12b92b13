//! Finds maps that hold a key twice, which make engines refuse the whole file.

use std::borrow::Cow;
use std::collections::HashSet;

use arrow_array::Array;
use arrow_array::cast::AsArray;
use arrow_schema::DataType;

use super::convert::owner;
use super::text::render;

/// The rows that have such a map anywhere inside, each with the key as text.
pub(super) fn repeated_keys(array: &dyn Array) -> Vec<(usize, String)> {
    let lift = |offsets, items: &dyn Array| {
        let found = repeated_keys(items).into_iter();
        Vec::from_iter(found.filter_map(|(item, key)| Some((owner(array, offsets, item)?, key))))
    };
    let mut found = match array.data_type() {
        DataType::Struct(_) => {
            let fields = array.as_struct().columns().iter();
            fields.flat_map(|field| repeated_keys(field)).collect()
        }
        DataType::List(_) => {
            let list = array.as_list::<i32>();
            lift(list.offsets(), list.values())
        }
        DataType::Map(..) => {
            let map = array.as_map();
            let texts = map.keys().as_string_opt::<i32>();
            let key = |at| match texts {
                Some(texts) => Cow::Borrowed(texts.value(at)),
                None => Cow::Owned(render(map.keys(), at)),
            };
            let (mut found, mut seen) = (lift(map.offsets(), map.values()), HashSet::new());
            for (row, span) in map.offsets().windows(2).enumerate() {
                seen.clear();
                let mut keys = (span[0] as usize..span[1] as usize).map(key);
                found.extend(
                    keys.find_map(|key| seen.replace(key))
                        .map(|key| (row, key.into())),
                );
            }
            found
        }
        _ => Vec::new(),
    };
    found.retain(|(row, _)| array.is_valid(*row));
    found
}
