//! An object as an array of typed elements, at two moments.

use super::contents::Contents;
use super::element::Element;
use clreplay_compare::Bound;
use clreplay_format::{Call, Text};
use clreplay_inspect::extract::TypedMemory;
use serde::Deserialize;

/// An address's name for an array.
#[derive(Clone, PartialEq, Eq, Hash, Deserialize)]
pub struct Place {
    /// The call that names the object, and so gives it its type: by an argument, or by its name. With neither, the object
    /// is the last that the call changed, or else may write, or else reads.
    pub call: u64,
    pub arg: Option<u32>,
    pub object: Option<String>,
    /// The call at which the contents are shown, if it is another.
    pub at: Option<u64>,
    pub level: Option<u32>,
    /// The user's type, and how many values of it make an element.
    #[serde(rename = "type")]
    pub type_name: Option<String>,
    pub repeats: Option<u64>,
    /// The job that has computed the contents, or has run the call again.
    pub job: Option<u64>,
}

/// How the elements lie in rows and slices.
#[derive(Clone, Copy)]
pub struct Shape {
    pub width: u64,
    /// `None` for one slice.
    pub height: Option<u64>,
}

pub struct MemoryArgument {
    pub index: u32,
    pub name: Option<Text>,
    pub is_changed: bool,
}

pub struct Array {
    pub memory: TypedMemory,
    pub name: String,
    /// The argument's index and name, at the call that gives the type.
    pub argument: Option<(u32, Option<Text>)>,
    /// The call at which the contents are shown, and the argument by which that one has the object.
    pub call: Call,
    pub argument_there: Option<u32>,
    /// Whether that call's kernel may write through that argument.
    pub may_write_there: bool,
    /// All of that call's arguments that are memory.
    pub arguments_there: Vec<MemoryArgument>,
    pub element: Element,
    /// The number of whole elements.
    pub count: u64,
    /// An image's own, or a guess from the launch.
    pub shape: Option<Shape>,
    /// Before and after the call; or after it in the recording and in a rerun.
    pub sides: [Contents; 2],
    /// What a rerun's finding allows these values.
    pub bound: Option<Bound>,
}

/// The user's width and height.
#[derive(Deserialize)]
pub struct ChosenShape {
    width: Option<u64>,
    height: Option<u64>,
}

impl ChosenShape {
    pub fn is_given(&self) -> bool {
        self.width.is_some()
    }

    /// The width, the height and the number of slices. The last row and slice may be short. An array without a shape is
    /// about square.
    pub fn of(&self, array: &Array) -> [u64; 3] {
        let width = self.width.or(array.shape.map(|shape| shape.width));
        let width = width.unwrap_or(array.count.isqrt().next_power_of_two()).clamp(1, array.count.max(1));
        let own_height = array.shape.filter(|_| self.width.is_none()).and_then(|shape| shape.height);
        let rows = array.count.div_ceil(width).max(1);
        let height = self.height.or(own_height).unwrap_or(rows).clamp(1, rows);
        [width, height, rows.div_ceil(height)]
    }
}
