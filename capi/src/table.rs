//! Structs that start with their size, so that they can grow; and those of them that hold callbacks.

use std::mem::MaybeUninit;

use crate::arguments::list;
use crate::status::{CallResult, invalid};

/// No version's struct is larger, so a size above this was never set.
const MAX_STRUCT_BYTES: usize = 4096;

/// A struct of callbacks.
pub(crate) trait Table: Copy {
    const NAME: &str;
    /// The name of each field that every version has, with the offset at which it ends.
    const FIELDS: &[(&str, usize)];

    fn first_null(&self) -> Option<&'static str>;
}

pub(crate) const fn size_of_field<T, F>(_: fn(&T) -> &F) -> usize {
    size_of::<F>()
}

/// Implements [`Table`], from the fields after `struct_size`, in order.
macro_rules! table {
    ($table:ident { values: [$($value:ident),*], callbacks: [$($callback:ident),*], optional: [$($optional:ident),*] }) => {
        impl $crate::table::Table for $table {
            const NAME: &str = stringify!($table);
            const FIELDS: &[(&str, usize)] =
                &[$(table!(@field $table $value),)* $(table!(@field $table $callback),)*];

            fn first_null(&self) -> Option<&'static str> {
                // This does not compile if a field is missing from the lists.
                let Self { struct_size: _, $($value: _,)* $($callback,)* $($optional: _,)* } = self;
                $(if $callback.is_none() {
                    return Some(stringify!($callback));
                })*
                None
            }
        }
    };
    (@field $table:ident $field:ident) => {
        (
            stringify!($field),
            std::mem::offset_of!($table, $field)
                + $crate::table::size_of_field(|it: &$table| &it.$field),
        )
    };
}
pub(crate) use table;

/// Copies a struct that has at least `least` bytes. The fields that it is too short for are zero.
///
/// # Safety
///
/// `first` points to a `T` of any version, with as many bytes as its `struct_size` says. Zero is a
/// value of each field past `least`, and each of those is a word.
pub(crate) unsafe fn read_sized<T: Copy>(
    first: *const T,
    type_name: &str,
    least: usize,
) -> CallResult<T> {
    // SAFETY: every version starts with its size.
    let given = unsafe { first.cast::<usize>().read() };
    let known = given.min(size_of::<T>());
    if !(least..=MAX_STRUCT_BYTES).contains(&given) || !known.is_multiple_of(size_of::<usize>()) {
        return Err(invalid(format!("`struct_size` is {given}; set it to sizeof({type_name})")));
    }
    // SAFETY: the caller says that it has this many bytes.
    let bytes = unsafe { list(first.cast::<u8>(), given, type_name) }?;
    if bytes[known..].iter().any(|&byte| byte != 0) {
        return Err(invalid(format!(
            "the {type_name} sets a field that this version does not have"
        )));
    }
    let mut copy = MaybeUninit::<T>::zeroed();
    // SAFETY: both have this many bytes.
    unsafe { first.cast::<u8>().copy_to_nonoverlapping(copy.as_mut_ptr().cast(), known) };
    // SAFETY: each field is the caller's, or may be zero.
    Ok(unsafe { copy.assume_init() })
}

/// Copies the argument `name`, and refuses it unless it has every field and callback that is not optional.
///
/// # Safety
///
/// `first` is null, or as for [`read_sized`].
pub(crate) unsafe fn read_table<T: Table>(first: *const T, name: &str) -> CallResult<T> {
    if first.is_null() {
        return Err(invalid(format!("`{name}` is null")));
    }
    // SAFETY: every version starts with its size.
    let given = unsafe { first.cast::<usize>().read() };
    if let Some((field, _)) = T::FIELDS.iter().find(|&&(_, end)| end > given) {
        return Err(invalid(format!(
            "`struct_size` is {given}, so `{name}` lacks `{field}`; set it to sizeof({})",
            T::NAME
        )));
    }
    let least = T::FIELDS.last().map_or(0, |&(_, end)| end);
    // SAFETY: the caller's promise, and the optional fields are callbacks.
    let table = unsafe { read_sized(first, T::NAME, least) }?;
    match table.first_null() {
        Some(callback) => Err(invalid(format!("the callback `{callback}` of `{name}` is null"))),
        None => Ok(table),
    }
}
