//! The functions that this library replaces, each with its arguments and its handler.

use std::ffi::{CStr, c_void};
use std::ptr::{NonNull, null_mut};
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use graphmem::driver::next_definition;

/// One function of a vendor's that is replaced. Two of ours stand for it, with one handler.
///
/// The exported one passes calls on to the next definition, which may be another preloaded library's.
/// The other is for a program that looks the name up in the vendor's library, and passes calls straight
/// there: that program may be such a library, looking for the real function.
pub(crate) struct Replaced {
    pub(crate) name: &'static CStr,
    next: AtomicPtr<c_void>,
    vendors: AtomicPtr<c_void>,
    for_lookups: AtomicPtr<c_void>,
}

impl Replaced {
    /// `name` ends in a terminator.
    const fn new(name: &'static str, for_lookups: *mut c_void) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!("no terminator") };
        let (next, vendors) = (AtomicPtr::new(null_mut()), AtomicPtr::new(null_mut()));
        Self { name, next, vendors, for_lookups: AtomicPtr::new(for_lookups) }
    }

    pub(crate) fn all() -> impl Iterator<Item = &'static Self> {
        let lists = [
            devices::REPLACED,
            exec_setters::REPLACED,
            frequent::REPLACED,
            graphs::REPLACED,
            memory_pools::REPLACED,
            setters::REPLACED,
            transfers::REPLACED,
        ];
        lists.into_iter().flatten().copied()
    }

    pub(crate) fn named(name: &CStr) -> Option<&'static Self> {
        Self::all().find(|it| it.name == name)
    }

    /// What to give a program in place of `theirs`, which is the vendor's function.
    pub(crate) fn stand_in_for(&self, theirs: *mut c_void) -> *mut c_void {
        let first = self.vendors.compare_exchange(null_mut(), theirs, Relaxed, Relaxed);
        // CUDA's one driver may have two addresses for a function. On HIP that is a second runtime.
        let is_of_another = first.is_err_and(|it| it != theirs) && !self.is_cudas();
        if is_of_another { theirs } else { self.for_lookups.load(Relaxed) }
    }

    pub(crate) fn is_cudas(&self) -> bool {
        self.name.to_bytes().starts_with(b"cu")
    }

    /// Null if there is none. That is not remembered: the vendor's library may be loaded later.
    #[inline]
    fn next(&self) -> *mut c_void {
        let mut address = self.next.load(Relaxed);
        if address.is_null() {
            address = next_definition(self.name).map_or(null_mut(), NonNull::as_ptr);
            self.next.store(address, Relaxed);
        }
        address
    }
}

/// Defines a module for each name, with its [`Replaced`] and its two functions.
macro_rules! export {
    ($runtime:ident [$($name:ident)*] $run:ident $call:ident $real:ident $arguments:tt $concerns:tt $handler:expr) => {
        $(export!($runtime $name $run $call $real $arguments $concerns $handler);)*
    };
    ($runtime:ident $name:ident $run:ident $call:ident $real:ident ($($argument:ident: $type:ty),*)
        [$($concerns:expr)?] $handler:expr) => {
        #[allow(non_snake_case, clippy::too_many_arguments, reason = "it is the vendor's signature")]
        mod $name {
            use std::sync::atomic::Ordering::Relaxed;

            use super::*;
            use crate::call::{Code, ProgramCall};
            use crate::exports::Replaced;

            type Function = unsafe extern "C" fn($($type),*) -> Code;

            pub(super) static REPLACED: Replaced =
                Replaced::new(concat!(stringify!($name), "\0"), for_lookups as *mut _);

            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name($($argument: $type),*) -> Code {
                serve(REPLACED.next(), $($argument),*)
            }

            unsafe extern "C" fn for_lookups($($argument: $type),*) -> Code {
                serve(REPLACED.vendors.load(Relaxed), $($argument),*)
            }

            fn serve(function: *mut std::ffi::c_void, $($argument: $type),*) -> Code {
                // SAFETY: it is null, or the vendor's function with this name, and so this signature.
                let function = unsafe { std::mem::transmute::<*mut _, Option<Function>>(function) };
                let Some(function) = function else { return graphmem::driver::Status::NOT_FOUND };
                // SAFETY: the arguments are the program's, or handles that stand for its own.
                let $real = |$($argument: $type),*| unsafe { function($($argument),*) };
                let forward = &|| $real($($argument),*);
                let $call = &ProgramCall { runtime: &crate::runtime::$runtime, name: stringify!($name), forward };
                $(if !$call.may_concern_us(|| $concerns) {
                    return forward();
                })?
                $call.$run(&|| $handler)
            }
        }
    };
}

/// Each entry is CUDA's names, HIP's names, their arguments, and the handler. That may use the two
/// names that come first: the [`ProgramCall`](crate::call::ProgramCall), and the real function.
///
/// An entry may have a condition, which calls no vendor. Unless it holds, the call is only passed on.
/// CUDA's names are the driver's symbols, and not the macros of `cuda.h`.
///
/// The handlers are run by `ProgramCall::serve`, unless the list starts with another method's name.
macro_rules! exports {
    (|$call:ident, $real:ident| $($entries:tt)*) => {
        exports! { serve |$call, $real| $($entries)* }
    };
    ($run:ident |$call:ident, $real:ident|
        $([$($cuda:ident)*] [$($hip:ident)*] $arguments:tt $(if $concerns:expr)? => $handler:expr;)*) => {
        $(
            export!(CUDA [$($cuda)*] $run $call $real $arguments [$($concerns)?] $handler);
            export!(HIP [$($hip)*] $run $call $real $arguments [$($concerns)?] $handler);
        )*
        pub(super) static REPLACED: &[&super::Replaced] = &[$($(&$cuda::REPLACED,)* $(&$hip::REPLACED,)*)*];
    };
}

mod devices;
mod exec_setters;
mod frequent;
mod graphs;
mod memory_pools;
mod setters;
mod transfers;
