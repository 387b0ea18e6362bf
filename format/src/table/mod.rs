//! The one table of calls, from which the hook, the record, `dump`, replay and C export follow.
//!
//! Every OpenCL parameter is an integer or a pointer, so a call is a row of machine words. A [`Role`] says what one
//! word means, and an [`Action`] says what the call does.

#[macro_use]
mod calls;
mod key;
mod role;

pub use key::Key;
pub use role::{Action, Attribute, CallbackKind, Kind, Place, Position, Provider, Returns, Role, Transfer};

use serde::{Deserialize, Serialize, de::Error};

/// The number of slots in the newest dispatch table. A function's number is its slot, if it is below this.
pub const DISPATCH_SLOTS: usize = 150;

/// The most parameters that any function has.
pub const MAX_PARAMS: usize = 16;

/// A function's permanent number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct FunctionId(pub u16);

/// One parameter of a function.
#[derive(Clone, Copy, Debug)]
pub struct Param {
    /// Its name in the OpenCL specification.
    pub name: &'static str,
    /// The same, to look it up by.
    pub key: Key,
    /// What its word means.
    pub role: Role,
}

/// One entry of the table.
#[derive(Debug)]
pub struct Function {
    /// Its permanent number.
    pub id: FunctionId,
    /// Its C name.
    pub name: &'static str,
    /// The version or extension that brought it.
    pub provider: Provider,
    /// Its parameters, in order.
    pub params: &'static [Param],
    /// What it returns.
    pub returns: Returns,
    /// What it does.
    pub action: Action,
    /// What sets it apart from other functions with that action.
    pub attributes: &'static [Attribute],
    /// The core function that does the same, given the arguments of the same names.
    pub stands_for: Option<&'static Function>,
    /// Whether it puts a command on a queue, which is then its first parameter (or a list of one, for a command buffer).
    pub enqueues: bool,
    /// Whether it adds a command to a command buffer, which is then its first parameter.
    pub batches: bool,
}

impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Function {}

impl Serialize for Function {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.id.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for &'static Function {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Function::by_id(FunctionId::deserialize(deserializer)?).ok_or_else(|| D::Error::custom("unknown function"))
    }
}

const fn starts_with(name: &str, prefix: &str) -> bool {
    let (name, prefix) = (name.as_bytes(), prefix.as_bytes());
    let mut at = 0;
    while at < prefix.len() && at < name.len() && name[at] == prefix[at] {
        at += 1;
    }
    at == prefix.len()
}

macro_rules! define_functions {
    ($($number:literal $name:ident [$provider:expr $(, $core:ident)?] ($($param:ident: $role:expr),*)
        -> $returns:expr => $action:expr;)*) => {
        /// Each function's entry, under its C name.
        #[allow(non_upper_case_globals, non_camel_case_types, dead_code, reason = "names are the specification's")]
        pub mod functions {
            use super::{Action::*, Attribute::*, CallbackKind as On, Kind::*, Place::*, Provider::*, Returns::*, Role::*};
            use super::role::{COMMAND_BUFFER, GL, SEMAPHORE, USM, VA_API, fill, transfer};
            use super::role::{D3D10, D3D11, DX9, INTEL_DX9, NV_D3D9, NV_D3D10, NV_D3D11};
            use super::{Function, FunctionId, Key, Param, Position, starts_with};
            use crate::names::Family::*;
            use opencl_sys::{CL_MEM_OBJECT_IMAGE2D, CL_MEM_OBJECT_IMAGE3D};
            $(
                #[doc = concat!("`", stringify!($name), "`.")]
                pub const $name: Function = {
                    // Lets an entry refer to a parameter by its name.
                    enum Order { $($param),* }
                    $(const $param: Position = Position(Order::$param as u8);)*
                    Function {
                        id: FunctionId($number),
                        name: stringify!($name),
                        provider: $provider,
                        params: &[$(Param { name: stringify!($param), key: Key::$param, role: $role }),*],
                        returns: $returns,
                        action: $action.with(&[]).0,
                        attributes: $action.with(&[]).1,
                        stands_for: define_functions!(@core $($core)?),
                        enqueues: starts_with(stringify!($name), "clEnqueue"),
                        batches: starts_with(stringify!($name), "clCommand"),
                    }
                };
            )*
        }

        impl Function {
            /// Every function, by rising number.
            pub const ALL: &'static [&'static Function] = &[$(&functions::$name),*];

            /// The function with this number, if this version knows it.
            pub const fn by_id(id: FunctionId) -> Option<&'static Function> {
                match id.0 {
                    $($number => Some(&functions::$name),)*
                    _ => None,
                }
            }
        }
    };
    (@core) => { None };
    (@core $core:ident) => { Some(&$core) };
}

with_table_of_calls!(define_functions);

impl Function {
    /// The function with this C name.
    pub fn by_name(name: &str) -> Option<&'static Function> {
        Self::ALL.iter().copied().find(|function| function.name == name)
    }

    /// Where the parameter of this name stands.
    pub fn position_of(&self, name: Key) -> Option<Position> {
        self.params.iter().position(|param| param.key == name).map(|at| Position(at as u8))
    }

    /// Whether it has a parameter of this name.
    pub fn takes(&self, name: Key) -> bool {
        self.position_of(name).is_some()
    }

    /// Whether its entry lists this attribute.
    pub fn has(&self, attribute: Attribute) -> bool {
        self.attributes.contains(&attribute)
    }

    /// Its [`Attribute::ImageType`].
    pub fn image_type(&self) -> Option<u32> {
        self.attributes.iter().find_map(|it| if let Attribute::ImageType(of) = it { Some(*of) } else { None })
    }

    /// The function that it [falls back to](Attribute::FallsBackTo).
    pub fn fallback(&self) -> Option<&'static Function> {
        self.attributes.iter().find_map(|it| if let Attribute::FallsBackTo(other) = it { Some(*other) } else { None })
    }

    /// The functions that retain and release an object of this kind.
    pub fn retain_and_release(kind: Kind) -> Option<[&'static Function; 2]> {
        const BY_KIND: [Option<[&Function; 2]>; Kind::Semaphore as usize + 1] = {
            let (mut by_kind, mut rest) = ([None; _], Function::ALL);
            // In the table, each release follows its retain.
            while let [retain, tail @ ..] = rest {
                if let (Action::Retain, None, [Param { role: Role::Handle(kind), .. }]) =
                    (retain.action, retain.stands_for, retain.params)
                {
                    by_kind[*kind as usize] = Some([*retain, tail[0]]);
                }
                rest = tail;
            }
            by_kind
        };
        BY_KIND[kind as usize]
    }

    /// Whether it serves to share objects with another API, or belongs to semaphores.
    pub fn is_interop(&self) -> bool {
        matches!(self.action, Action::MakeShared | Action::MakeSharedEvent | Action::Acquire | Action::Relinquish)
            || self.has(Attribute::Interop)
    }

    /// Whether it belongs to Intel's unified shared memory.
    pub fn is_usm(&self) -> bool {
        self.provider == role::USM
    }

    /// Whether it belongs to `cl_khr_command_buffer`.
    pub fn is_of_command_buffers(&self) -> bool {
        self.provider == role::COMMAND_BUFFER
    }

    /// Where the first parameter whose role passes `test` stands.
    pub fn find(&self, test: impl Fn(Role) -> bool) -> Option<Position> {
        self.params.iter().position(|param| test(param.role)).map(|at| Position(at as u8))
    }

    /// Whether it is a query, retain or release, which apps get wrong harmlessly all the time.
    pub const fn fails_harmlessly(&self) -> bool {
        matches!(self.action, Action::Query | Action::Lookup | Action::Retain | Action::Release)
    }

    /// Whether it can enqueue, build or wait, so that its entry and return carry times.
    pub const fn is_timed(&self) -> bool {
        use Action::{Build, Compile, Finish, Flush, Link, Wait};
        self.enqueues || matches!(self.action, Build | Compile | Link | Wait | Finish | Flush)
    }
}

#[cfg(test)]
mod tests;
