//! Replaces an image whose format the device lacks with one of a wider format, from which reads give the same values.
//!
//! The rest of the player sees only the recorded format, since pixels are converted whenever they are read or written.
//! An image that is a view of other memory gets storage of its own, which is copied around each launch.

mod conversion;
mod image;
mod launch;
mod pixel_format;
mod transfer;

pub(super) use image::WiderImage;

use super::objects::{Attachment, DriverObject};
use super::{PlayOutcome, Player, Result};
use crate::driver::{Handle, Word, input, output};
use clreplay_format::functions as f;
use clreplay_format::{
    Action, Call, CallIndex, Function, ImageShape, KERNEL_ACCESS, Key, Kind, MipLevel, MipLevels, ObjectId, Text,
};
use clreplay_model::reasons::{Adaptation, MissingFeature, Unplayable};
use clreplay_source::FormatUses;
use conversion::{Conversion, Redundant};
use opencl_sys as cl;
use rustc_hash::FxHashMap;
use std::cell::RefCell;

/// By the calls that made and built a program, and a kernel's name.
pub(super) type KernelUses = FxHashMap<(CallIndex, Option<CallIndex>, Text), Option<FormatUses>>;

fn with_format(shape: ImageShape, conversion: &Conversion) -> ImageShape {
    ImageShape { channel_order: conversion.wide.order, channel_type: conversion.wide.channel_type, ..shape.packed() }
}

impl Player<'_> {
    fn wider_image(&self, id: ObjectId) -> Option<&WiderImage> {
        if let Attachment::WiderImage(image) = self.attachment(id) { Some(image) } else { None }
    }

    pub(super) fn is_widened(&self, id: ObjectId) -> bool {
        self.wider_image(id).is_some()
    }

    /// Makes a wider image, if the call makes one whose format is `missing`, or a view of one that was widened.
    pub(super) fn create_wider_image(
        &mut self,
        call: &Call,
        missing: Option<&MissingFeature>,
    ) -> Option<Result<PlayOutcome>> {
        if call.function.action != Action::MakeImage {
            return None;
        }
        let parent = call.uses().find_map(|(_, id)| self.wider_image(id));
        let lacking = match (missing, parent) {
            (_, Some(_)) if !call.succeeded() => return Some(Ok(PlayOutcome::Skipped)),
            (Some(MissingFeature::ImageFormat(shape)), _) => MissingFeature::ImageFormat(*shape),
            (None, Some(parent)) => parent.missing_format(),
            _ => return None,
        };
        let Some((id, object)) = call.result().and_then(|id| Some((id, self.new_wider_image(call, id)?))) else {
            return Some(Err(lacking.into()));
        };
        self.objects.insert(id, object);
        self.kernel_uses.get_or_insert_default();
        Some(self.initialise_wider_image(call, id).map(|()| PlayOutcome::Accepted))
    }

    fn new_wider_image(&self, call: &Call, id: ObjectId) -> Option<DriverObject> {
        let (recorded, context_id) = (self.state.new_memory(call, id)?.levels()?, call.handle(Kind::Context)?);
        let context =
            self.handle(Some(Kind::Context), context_id).ok().filter(|_| self.target.offers(&f::clCreateImage))?;
        let (narrow, access) = (recorded.first().packed(), call.get(Key::flags).number() & KERNEL_ACCESS);
        let is_listed = |it: &Conversion| !self.is_unlisted_format(context, access, with_format(narrow, it));
        let conversion =
            Conversion::candidates(narrow.channel_order, narrow.channel_type).into_iter().find(is_listed)?;
        let wide = with_format(narrow, &conversion);
        let size = MipLevels::new(wide, recorded.count()).size();
        if !(1..=self.target.limit(cl::CL_DEVICE_MAX_MEM_ALLOC_SIZE)).contains(&size) {
            return None;
        }
        let is_buffer = wide.image_type == cl::CL_MEM_OBJECT_IMAGE1D_BUFFER;
        let buffer = is_buffer.then(|| context.create_buffer(size)).transpose().ok()?;
        let num_mip_levels = if recorded.count() > 1 { recorded.count().into() } else { 0 };
        let desc = [&wide.desc()[..], &[num_mip_levels, buffer.as_ref().map_or(0, Handle::word)]].concat();
        let format = [wide.channel_order, wide.channel_type];
        // SAFETY: both structures are whole, any buffer is valid, and there is no host pointer.
        let handle =
            unsafe { context.create(&f::clCreateImage, &[access, input(&format), input(&desc[..]), 0]) }.ok()?;
        let levels = MipLevels::new(narrow, recorded.count());
        let latest = RefCell::new(vec![0; if conversion.loses_bits() { levels.size() as usize } else { 0 }]);
        let image = WiderImage { conversion, levels, context: context_id, latest, _buffer: buffer };
        Some(DriverObject::new(handle, Attachment::WiderImage(Box::new(image))))
    }

    /// Even without contents from the app, the channels that the recorded format lacks must read as it says.
    fn initialise_wider_image(&mut self, call: &Call, id: ObjectId) -> Result<()> {
        let image = self.wider_image(id).ok_or(Unplayable::ObjectNotCreated)?;
        let (narrow, size) = (image.levels.first(), image.levels.size());
        self.adaptations.push(Adaptation::WiderImageFormat(narrow, with_format(narrow, &image.conversion)));
        let bytes = match call.upload() {
            Some(upload) if upload.len() != size => return Err(Unplayable::DataSizeMismatch.into()),
            Some(upload) => self.trace.read(upload)?,
            None => vec![0; size as usize],
        };
        self.own_transfer(id, |this| this.write_wider(id, 0, &bytes))
    }

    /// Reads whole levels, in the recorded format. No command may be writing them.
    pub(super) fn read_wider(&self, id: ObjectId, offset: u64, bytes: &mut [u8]) -> Result<()> {
        self.read_converted(id, offset, bytes, Redundant::Readable)
    }

    /// Writes whole levels, given in the recorded format. No command may be using them.
    pub(super) fn write_wider(&self, id: ObjectId, offset: u64, bytes: &[u8]) -> Result<()> {
        self.write_converted(id, offset, bytes, Redundant::Readable)
    }

    fn read_converted(&self, id: ObjectId, offset: u64, bytes: &mut [u8], redundant: Redundant) -> Result<()> {
        let image @ WiderImage { conversion, .. } = self.wider_image(id).ok_or(Unplayable::ObjectNotCreated)?;
        if let Some(latest) = image.latest.borrow().get(offset as usize..offset as usize + bytes.len()) {
            bytes.copy_from_slice(latest);
        }
        for level in image.levels.overlapping(offset..offset + bytes.len() as u64) {
            let narrow = &mut bytes[(level.range.start - offset) as usize..(level.range.end - offset) as usize];
            let mut wide = vec![0u8; narrow.len() / conversion.narrow.size * conversion.wide.size];
            // SAFETY: there is room for the level's wide pixels.
            unsafe { self.move_level(id, image, &f::clEnqueueReadImage, &level, output(&mut wide[..])) }?;
            conversion.narrow(&wide, narrow, redundant);
        }
        Ok(())
    }

    fn write_converted(&self, id: ObjectId, offset: u64, bytes: &[u8], redundant: Redundant) -> Result<()> {
        let image = self.wider_image(id).ok_or(Unplayable::ObjectNotCreated)?;
        if let Some(latest) = image.latest.borrow_mut().get_mut(offset as usize..offset as usize + bytes.len()) {
            latest.copy_from_slice(bytes);
        }
        for level in image.levels.overlapping(offset..offset + bytes.len() as u64) {
            let narrow = &bytes[(level.range.start - offset) as usize..(level.range.end - offset) as usize];
            let wide = image.conversion.widen(narrow, redundant);
            // SAFETY: these are the level's wide pixels.
            unsafe { self.move_level(id, image, &f::clEnqueueWriteImage, &level, input(&wide[..])) }?;
        }
        Ok(())
    }

    /// # Safety
    /// `function` must read or write an image, and `host` must have room for the level in the wide format.
    unsafe fn move_level(
        &self,
        id: ObjectId,
        image: &WiderImage,
        function: &'static Function,
        level: &MipLevel,
        host: Word,
    ) -> Result<()> {
        let ((_, queue), handle) = (self.context_and_queue(image.context)?, &self.objects[&id].handle);
        let (origin, region) = (input(&level.origin), input(&level.shape.extent));
        // SAFETY: the handles are valid, the region is the whole level, and the transfer blocks.
        unsafe { self.driver.run(function, &[queue.word(), handle.word(), 1, origin, region, 0, 0, host]) }?;
        // A blocking write only promises that the host's bytes were taken.
        Ok(queue.sync(&f::clFinish)?)
    }

    /// Plays a command, which may use wider images.
    pub(super) fn enqueue_with_wider_images(&mut self, call: &Call, wait: bool) -> Result<PlayOutcome> {
        let arguments = || self.state.kernel_of(call).into_iter().flat_map(|kernel| kernel.objects());
        if self.kernel_uses.is_none() || !call.uses().map(|(_, id)| id).chain(arguments()).any(|id| self.is_widened(id))
        {
            return self.enqueue(call, wait);
        }
        match call.function.action {
            Action::Transfer(_) | Action::Unmap => self.transfer_on_host(call),
            _ if call.returned_error() => self.enqueue(call, wait),
            _ => self.launch_with_wider_images(call, wait),
        }
    }
}
