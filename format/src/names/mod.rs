//! The names of OpenCL's constants.

mod families;

use serde::{Deserialize, Serialize};
use std::fmt;

/// A set of constants that one parameter draws from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// Every enumerant from `0x0900` up. No two share a value.
    Constant,
    /// `CL_COMPLETE` and the like, or an error.
    ExecutionStatus,
    /// `cl_mem_flags` and `cl_svm_mem_flags`.
    MemFlags,
    /// `cl_map_flags`.
    MapFlags,
    /// `cl_mem_migration_flags`.
    MigrationFlags,
    /// `cl_command_queue_properties`.
    QueueProperties,
    /// `cl_device_type`.
    DeviceType,
}

fn find(members: &[(u64, &'static str)], value: u64) -> Option<&'static str> {
    members.iter().find(|member| member.0 == value).map(|member| member.1)
}

impl Family {
    /// Its values, with their names.
    pub const fn members(self) -> &'static [(u64, &'static str)] {
        match self {
            Self::Constant => families::CONSTANTS,
            Self::ExecutionStatus => families::EXECUTION_STATUSES,
            Self::MemFlags => families::MEM_FLAGS,
            Self::MapFlags => families::MAP_FLAGS,
            Self::MigrationFlags => families::MIGRATION_FLAGS,
            Self::QueueProperties => families::QUEUE_PROPERTIES,
            Self::DeviceType => families::DEVICE_TYPES,
        }
    }

    /// The value as a C expression: a name, names joined by `|`, or a number where there is no name.
    pub fn name_of(self, value: u64) -> String {
        if let Some(name) = find(self.members(), value) {
            return name.to_owned();
        }
        match self {
            _ if value == 0 => "0".to_owned(),
            Self::Constant => format!("{value:#x}"),
            Self::ExecutionStatus => Status(value as i32).to_string(),
            _ => {
                let bits = self.members().iter().filter(|(bit, _)| bit.is_power_of_two() && value & bit != 0);
                let unnamed = bits.clone().fold(value, |rest, (bit, _)| rest & !bit);
                let names = bits.map(|(_, name)| (*name).to_owned());
                names.chain((unnamed != 0).then(|| format!("{unnamed:#x}"))).collect::<Vec<_>>().join(" | ")
            }
        }
    }
}

/// What a call returned, or how a command ended. It displays as its name, or as its number if it has none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Status(pub i32);

impl Status {
    /// `CL_SUCCESS`, which is also `CL_COMPLETE`.
    pub const SUCCESS: Self = Self(0);

    /// Whether it is `CL_SUCCESS`.
    pub const fn is_success(self) -> bool {
        self.0 == 0
    }
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match find(families::STATUSES, i64::from(self.0) as u64) {
            Some(name) => f.pad(name),
            None => self.0.fmt(f),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_constants_flags_and_statuses() {
        assert_eq!(Family::Constant.name_of(0x102B), "CL_DEVICE_NAME");
        assert_eq!(Family::MemFlags.name_of(0x24 | 1 << 40), "CL_MEM_READ_ONLY | CL_MEM_COPY_HOST_PTR | 0x10000000000");
        assert_eq!(Family::DeviceType.name_of(0xFFFF_FFFF), "CL_DEVICE_TYPE_ALL");
        assert_eq!(Family::ExecutionStatus.name_of(u64::from(-5i32 as u32)), "CL_OUT_OF_RESOURCES");
        assert_eq!(Status(-11).to_string(), "CL_BUILD_PROGRAM_FAILURE");
        assert_eq!(Status(-9999).to_string(), "-9999");
    }
}
