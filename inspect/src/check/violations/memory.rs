//! The rules for making buffers, sub-buffers, images and allocations.

use super::Validator;
use clreplay_format::{Family, KERNEL_ACCESS, Key, Kind, Value};
use clreplay_model::limits::{self, format_sizes};
use opencl_sys as cl;

/// Of each of these, at most one flag may be given.
const EXCLUSIVE: [u64; 4] = [
    KERNEL_ACCESS,
    cl::CL_MEM_HOST_READ_ONLY | cl::CL_MEM_HOST_WRITE_ONLY | cl::CL_MEM_HOST_NO_ACCESS,
    cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_ALLOC_HOST_PTR,
    cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR,
];

fn flag_names(flags: u64) -> String {
    Family::MemFlags.name_of(flags)
}

impl Validator<'_> {
    pub(super) fn buffer(&mut self) {
        self.flags();
        if self.number(Key::size) == 0 {
            self.add(cl::CL_INVALID_BUFFER_SIZE, "`size` is 0");
        }
    }

    pub(super) fn allocation(&mut self) {
        self.buffer();
        if let alignment @ 1.. = self.number(Key::alignment)
            && !alignment.is_power_of_two()
        {
            self.invalid_value(format!("`alignment` is {alignment}, not a power of two"));
        }
        let fine = self.number(Key::flags) & (cl::CL_MEM_SVM_FINE_GRAIN_BUFFER | cl::CL_MEM_SVM_ATOMICS);
        if fine == cl::CL_MEM_SVM_ATOMICS {
            self.invalid_value("CL_MEM_SVM_ATOMICS needs CL_MEM_SVM_FINE_GRAIN_BUFFER");
        }
        let offered = self.device.info.number(cl::CL_DEVICE_SVM_CAPABILITIES).unwrap_or(u64::MAX);
        // Replay does without these flags, so they count only where the device has refused.
        let was_refused = self.refused_with(cl::CL_OUT_OF_RESOURCES);
        for flag in limits::unsupported_svm_flags(self.call, offered).filter(|_| was_refused) {
            self.invalid_value(format!("`flags` has {}, which the device does not offer", flag_names(flag)));
        }
    }

    pub(super) fn sub_buffer(&mut self) {
        self.flags();
        self.view_flags();
        let parent = self.call.handle(Kind::Mem).and_then(|id| Some((id, self.state.memory(id)?)));
        let (Some((id, parent)), &[origin, size]) = (parent, self.call.get(Key::buffer_create_info).numbers()) else {
            return;
        };
        if parent.owner != id && self.state.object(parent.owner).is_some_and(|owner| owner.kind == Kind::Mem) {
            self.add(cl::CL_INVALID_MEM_OBJECT, "`buffer` is itself a sub-buffer");
        }
        if size == 0 {
            self.add(cl::CL_INVALID_BUFFER_SIZE, "the region's size is 0");
        }
        if origin.saturating_add(size) > parent.size() {
            self.invalid_value(format!("origin {origin} + size {size} exceeds the buffer's {} bytes", parent.size()));
        }
    }

    pub(super) fn image(&mut self) {
        self.flags();
        self.view_flags();
        if self.device.info.number(cl::CL_DEVICE_IMAGE_SUPPORT) == Some(0) {
            return self.add(cl::CL_INVALID_OPERATION, "the device does not support images");
        }
        let Some(shape) = self.call.image_shape() else {
            return match self.call.get(Key::image_format) {
                Value::Numbers(_) => self.add(cl::CL_INVALID_IMAGE_DESCRIPTOR, "`image_desc` is null"),
                _ => self.add(cl::CL_INVALID_IMAGE_FORMAT_DESCRIPTOR, "`image_format` is null"),
            };
        };
        if shape.extent.contains(&0) || (self.call.function.takes(Key::image_depth) && shape.extent[2] == 1) {
            self.add(cl::CL_INVALID_IMAGE_SIZE, format!("the image's size is {}", format_sizes(&shape.extent)));
        }
        let Some(pixel) = shape.pixel_size() else { return };
        let (pitch, row) = (shape.row_pitch, shape.extent[0].saturating_mul(pixel));
        if pitch != 0 && (pitch < row || !pitch.is_multiple_of(pixel)) {
            let message = format!("the row pitch is {pitch}, but a row is {row} bytes, in pixels of {pixel}");
            let has_desc = self.call.function.takes(Key::image_desc);
            self.add(if has_desc { cl::CL_INVALID_IMAGE_DESCRIPTOR } else { cl::CL_INVALID_IMAGE_SIZE }, message);
        }
    }

    /// A view has its parent's bytes, and may allow no more than its parent does.
    fn view_flags(&mut self) {
        let Some(parent) = self.call.uses().find_map(|(_, id)| self.state.memory(id)) else { return };
        let flags = self.number(Key::flags);
        if let given @ 1.. = flags & (EXCLUSIVE[2] | EXCLUSIVE[3]) {
            self.invalid_value(format!("`flags` has {}, which a sub-buffer or image inherits", flag_names(given)));
        }
        for (group, widest, narrowest) in
            [(EXCLUSIVE[0], cl::CL_MEM_READ_WRITE, 0), (EXCLUSIVE[1], 0, cl::CL_MEM_HOST_NO_ACCESS)]
        {
            let limited = parent.flags & group & !widest;
            if let wider @ 1.. = flags & group & !limited & !narrowest
                && limited != 0
            {
                let [wider, limited] = [wider, limited].map(flag_names);
                self.invalid_value(format!("`flags` has {wider}, but its parent is {limited}"));
            }
        }
    }

    fn flags(&mut self) {
        let flags = self.number(Key::flags);
        for clashing in EXCLUSIVE.map(|group| flags & group).into_iter().filter(|given| given.count_ones() > 1) {
            self.invalid_value(format!("`flags` has {}, which exclude each other", flag_names(clashing)));
        }
        let taking = flags & (cl::CL_MEM_USE_HOST_PTR | cl::CL_MEM_COPY_HOST_PTR);
        let message = match (taking, self.call.get(Key::host_ptr)) {
            _ if !self.call.function.takes(Key::host_ptr) => return,
            (1.., Value::Null) => format!("`flags` has {}, but `host_ptr` is null", flag_names(taking)),
            (0, Value::Present | Value::Pointer(_)) => {
                "`host_ptr` is given without CL_MEM_USE_HOST_PTR or CL_MEM_COPY_HOST_PTR".into()
            }
            _ => return,
        };
        self.add(cl::CL_INVALID_HOST_PTR, message);
    }
}
